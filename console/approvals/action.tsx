import { CheckIcon, PencilIcon, XIcon } from "@primer/octicons-react";
import { type ReactNode, useState } from "react";
import type { Decision } from "../../src/client/wire/approvals";
import { isJsonObject, type JsonObject } from "../../src/platform/json";
import { programOf, ToolInput } from "../code/tool-input";
import { parseJson } from "../conversation/composer";
import { json } from "../ui/format";
import { Problem } from "../ui/states";
import { Answers, QuestionForm } from "./questions";
import type { Action } from "./request";

const DECIDED: Record<Decision["type"], string> = {
  approve: "Approved",
  edit: "Edited and approved",
  reject: "Rejected",
  respond: "Answered",
};

/** The decisions in an answer. A graph takes any answer, so what is not a decision is left out. */
export function decisionsIn(answer: unknown): (Decision | undefined)[] {
  const given: unknown[] = isJsonObject(answer) && Array.isArray(answer.decisions) ? answer.decisions : [];
  return given.map((item) => {
    if (!isJsonObject(item) || !Object.hasOwn(DECIDED, String(item.type))) return undefined;
    const editedAction = item.editedAction ?? item.edited_action;
    if (item.type === "edit" && !(isJsonObject(editedAction) && isJsonObject(editedAction.args))) return undefined;
    return { type: item.type, editedAction, message: typeof item.message === "string" ? item.message : "" } as Decision;
  });
}

export function Verdict({ action, decision }: { action: Action; decision: Decision }): ReactNode {
  return (
    <>
      <span className={`label ${decision.type === "reject" ? "danger" : "success"}`}>
        {DECIDED[action.question && decision.type === "edit" ? "respond" : decision.type]}
      </span>
      {"message" in decision && <span className="muted">{decision.message}</span>}
    </>
  );
}

/** A call as it would run, or did. */
export function Proposal({ action, decision }: { action: Action; decision: Decision | undefined }): ReactNode {
  if (action.question) return <Answers action={action} decision={decision} />;
  return (
    <div className="box">
      <ToolInput args={decision?.type === "edit" ? decision.editedAction.args : action.args} />
    </div>
  );
}

type Mode = "edit" | "reject" | "respond";

/** A command, a script or a file is edited as itself, and other arguments as JSON. */
function editOf({ name, args }: Action, text: string): Decision {
  const program = programOf(args);
  const edited = program ? { ...args, [program.key]: text } : parseJson(text);
  if (!isJsonObject(edited)) throw new Error("The arguments must be a JSON object.");
  return { type: "edit", editedAction: { name, args: edited } };
}

interface FormProps {
  action: Action;
  mode: Mode;
  busy: boolean;
  decide(decision: Decision): void;
  back(): void;
}

function DecisionForm({ action, mode, busy, decide, back }: FormProps): ReactNode {
  const program = programOf(action.args);
  const original = program?.text ?? json(action.args);
  const [text, setText] = useState(mode === "edit" ? original : "");
  const [error, setError] = useState<Error>();
  const [label, submit] = {
    edit: [program?.label ?? "Arguments as JSON", "Approve with edits"],
    reject: ["Reason, for the agent (optional)", "Reject the call"],
    respond: ["Your answer", "Send the answer"],
  }[mode];

  function onSubmit(event: { preventDefault(): void }): void {
    event.preventDefault();
    try {
      decide(mode === "edit" ? editOf(action, text) : { type: mode, message: text });
    } catch (problem) {
      setError(problem as Error);
    }
  }

  return (
    <form className="stack tight" onSubmit={onSubmit}>
      <label>
        {label}
        <textarea
          // biome-ignore lint/a11y/noAutofocus: it replaces the button that had the focus
          autoFocus
          className={mode === "edit" ? "mono" : undefined}
          required={mode !== "reject"}
          spellCheck={mode !== "edit"}
          autoCapitalize="off"
          value={text}
          onChange={(event) => setText(event.target.value)}
        />
      </label>
      <Problem error={error} />
      <div className="row decisions">
        <button type="submit" className={mode === "reject" ? "danger" : "primary"} disabled={busy}>
          {submit}
        </button>
        <button type="button" onClick={back}>
          Back
        </button>
      </div>
    </form>
  );
}

interface Props {
  action: Action;
  allowed: string[];
  inDoubt: boolean;
  /** The arguments that it was started with, if a person had edited them. */
  startedAs: JsonObject | undefined;
  busy: boolean;
  /** Nothing more can be decided. */
  closed: boolean;
  /** Until it is closed, this waits for the decisions on the request's other calls. */
  decision: Decision | undefined;
  decide(decision: Decision | undefined): void;
}

/** One call of a request, exactly as it would run, and the ways to decide it. */
export function ActionReview(props: Props): ReactNode {
  const { action, allowed, inDoubt, startedAs, busy, closed, decision, decide } = props;
  const [mode, setMode] = useState<Mode>();
  if (closed && mode) setMode(undefined);
  const may = (type: Decision["type"]): boolean => allowed.includes(type);
  const choosing = !closed && !decision && !mode;
  const differs = inDoubt && startedAs && json(startedAs) !== json(action.args);
  const reject = may("reject") && (
    <button type="button" className="danger" disabled={busy} onClick={() => setMode("reject")}>
      <XIcon /> Reject
    </button>
  );
  return (
    <div className="padded stack tight">
      <p>
        {action.subagent ? `The ${action.subagent} subagent` : "The agent"}{" "}
        {action.question ? (
          `${closed ? "had" : "has"} a question`
        ) : (
          <>
            {closed ? "wanted" : "wants"} to use <strong>{action.name}</strong>
          </>
        )}
      </p>
      {inDoubt && (
        <p className="flash attention">
          This call was {differs && "edited and "}started before, and its outcome is unknown. Check for effects outside
          the workspace before you approve it again.
        </p>
      )}
      {differs && (
        <>
          <p>This is what may have run:</p>
          <div className="box">
            <ToolInput args={startedAs} />
          </div>
          <p>This is what the agent proposed, and what you decide on now:</p>
        </>
      )}
      {action.question && choosing ? (
        <QuestionForm action={action} busy={busy} decide={decide}>
          {reject}
        </QuestionForm>
      ) : (
        <Proposal action={action} decision={decision} />
      )}
      {closed && <p className="row decisions">{decision && <Verdict action={action} decision={decision} />}</p>}
      {!closed && decision && (
        <p className="row decisions">
          <Verdict action={action} decision={decision} />
          <button
            type="button"
            className="link"
            disabled={busy}
            onClick={() => {
              setMode(undefined);
              decide(undefined);
            }}
          >
            Change
          </button>
        </p>
      )}
      {!closed && !decision && mode && (
        <DecisionForm action={action} mode={mode} busy={busy} decide={decide} back={() => setMode(undefined)} />
      )}
      {choosing && !action.question && (
        <div className="row decisions">
          {may("approve") && (
            <button type="button" className="primary" disabled={busy} onClick={() => decide({ type: "approve" })}>
              <CheckIcon /> Approve
            </button>
          )}
          {may("respond") && (
            <button type="button" className="primary" disabled={busy} onClick={() => setMode("respond")}>
              Answer
            </button>
          )}
          {may("edit") && (
            <button type="button" disabled={busy} onClick={() => setMode("edit")}>
              <PencilIcon /> Edit
            </button>
          )}
          {reject}
        </div>
      )}
    </div>
  );
}
