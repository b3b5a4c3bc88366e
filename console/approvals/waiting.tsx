import { PauseIcon } from "@primer/octicons-react";
import { type ReactNode, useState } from "react";
import { newId } from "../api/http";
import { agentName, startRun, useAction, useApi } from "../api/queries";
import type { Approval, ApprovalRequest, Decision, Interrupt, Thread } from "../api/types";
import { Code } from "../code/highlight";
import { ActionButton } from "../ui/action-button";
import { isObject, json, Time } from "../ui/format";
import { Problem } from "../ui/states";
import { ActionReview } from "./action";

/** Coding agents ask in this shape, and so does LangChain's human-in-the-loop middleware. */
function isRequest(value: unknown): value is ApprovalRequest {
  const actions = isObject(value) && value.actionRequests;
  return (
    Array.isArray(actions) &&
    actions.length > 0 &&
    actions.every((action) => typeof action?.name === "string" && isObject(action.args))
  );
}

function run({ thread_id, metadata }: Thread, body: object): Promise<unknown> {
  const assistant_id = metadata.assistant_id ?? metadata.graph_id;
  return startRun(thread_id, newId(), { assistant_id, multitask_strategy: "reject", ...body });
}

/** It names the interrupt, so it can never answer a later one than the person saw. */
function answer(thread: Thread, { id }: Interrupt, value: unknown): Promise<unknown> {
  return run(thread, { command: { resume: { [id]: value } } });
}

function Request({
  thread,
  interrupt,
  request,
}: {
  thread: Thread;
  interrupt: Interrupt;
  request: ApprovalRequest;
}): ReactNode {
  const [decisions, setDecisions] = useState<(Decision | undefined)[]>(request.actionRequests.map(() => undefined));
  const sending = useAction((decisions: unknown) => answer(thread, interrupt, { decisions }));
  const record = useApi<Approval[]>(`/approvals?thread_id=${thread.thread_id}`, { version: interrupt.id }).data?.find(
    ({ interrupt_id }) => interrupt_id === interrupt.id,
  );

  function decide(index: number, decision: Decision | undefined): void {
    const all = decisions.with(index, decision);
    if (all.every(Boolean)) sending.mutate(all);
    else setDecisions(all);
  }

  return (
    <>
      {request.actionRequests.map((action, index) => (
        <ActionReview
          // biome-ignore lint/suspicious/noArrayIndexKey: a request's calls never change their order
          key={index}
          action={action}
          busy={sending.isPending}
          decision={decisions[index]}
          decide={(decision) => decide(index, decision)}
          inDoubt={Boolean(action.outcomeUnknown) || record?.outcomes[index] === "unknown"}
          allowed={
            request.reviewConfigs?.find(({ actionName }) => actionName === action.name)?.allowedDecisions ?? [
              "approve",
              "edit",
              "reject",
            ]
          }
        />
      ))}
      {(decisions.length > 1 || record?.expires_at) && (
        <p className="padded muted">
          {decisions.length > 1 && `Nothing runs until all ${decisions.length} calls are decided. `}
          {record?.expires_at && (
            <>
              The request expires <Time at={record.expires_at} />, and is then rejected.
            </>
          )}
        </p>
      )}
      <Problem error={sending.error} />
    </>
  );
}

function jsonOrText(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/** A graph's own `interrupt()`, which can ask for anything. */
function Question({ thread, interrupt }: { thread: Thread; interrupt: Interrupt }): ReactNode {
  const [text, setText] = useState("");
  const sending = useAction(() => answer(thread, interrupt, jsonOrText(text)));
  const { value } = interrupt;
  return (
    <form
      className="padded stack tight"
      onSubmit={(event) => {
        event.preventDefault();
        sending.mutate();
      }}
    >
      {typeof value === "string" ? <p>{value}</p> : <Code text={json(value)} name="json" />}
      <Problem error={sending.error} />
      <div className="row">
        <input
          className="grow"
          required
          aria-label="Your answer"
          placeholder="Text or JSON"
          value={text}
          onChange={(event) => setText(event.target.value)}
        />
        <button type="submit" className="primary" disabled={sending.isPending}>
          Answer
        </button>
      </div>
    </form>
  );
}

/** What an interrupted thread waits for. `heading` says which thread, where that is not plain. */
export function Waiting({
  thread,
  interrupts,
  heading,
}: {
  thread: Thread;
  interrupts: Interrupt[];
  heading?: ReactNode;
}): ReactNode {
  return (
    <article className="box waiting">
      <div className="box-head wrapping">
        <PauseIcon className="toned attention" />
        <h2 className="grow">{heading ?? "Waiting for you"}</h2>
        <span className="muted">
          {heading && `${agentName(thread.metadata.graph_id)} · `}
          <Time at={thread.state_updated_at} />
        </span>
      </div>
      {interrupts.map((interrupt) =>
        isRequest(interrupt.value) ? (
          <Request key={interrupt.id} thread={thread} interrupt={interrupt} request={interrupt.value} />
        ) : (
          <Question key={interrupt.id} thread={thread} interrupt={interrupt} />
        ),
      )}
      {interrupts.length === 0 && (
        <div className="padded row">
          <span className="grow">The graph has stopped at a breakpoint.</span>
          <ActionButton className="primary" act={() => run(thread, { input: null })}>
            Continue
          </ActionButton>
        </div>
      )}
    </article>
  );
}
