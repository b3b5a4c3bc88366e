import { CheckIcon, ToolsIcon, XIcon } from "@primer/octicons-react";
import { createContext, type ReactNode, useContext } from "react";
import type { Message, ToolCall } from "../../src/client/wire/values";
import type { Edit } from "../approvals/edits";
import { Code } from "../code/highlight";
import { gist, ToolInput } from "../code/tool-input";
import { Fold } from "../ui/fold";
import { Spinner } from "../ui/states";
import { outputOf } from "./content";
import type { SubagentCall } from "./subagent-calls";

/** How Claude Code answers the later calls of a reply that was interrupted. They did not run. */
const PUT_OFF = /^(A PreToolUse hook deferred this call|\[Tool call skipped: the turn paused)/;

/** The calls that the thread's subagents made, the ids of those that wait for a person, and people's edits. */
export const CallsContext = createContext({
  subagentCalls: [] as SubagentCall[],
  waiting: [] as unknown[],
  edits: new Map() as ReadonlyMap<string, Edit>,
});

interface Props {
  call: ToolCall;
  result: Message | undefined;
  working: boolean;
}

function Outcome({ call, result, working }: Props): ReactNode {
  const { waiting } = useContext(CallsContext);
  if (call.id && waiting.includes(call.id)) return <span className="label attention">Waiting</span>;
  if (!result) return working ? <Spinner /> : <span className="muted">No result</span>;
  if (result.status !== "error") return <CheckIcon className="toned success" aria-label="Done" />;
  if (PUT_OFF.test(outputOf(result))) return <span className="label">Put off</span>;
  return <XIcon className="toned danger" aria-label="Failed" />;
}

function SubagentCalls({ callId, working }: { callId: string; working: boolean }): ReactNode {
  const calls = useContext(CallsContext).subagentCalls.filter(({ parent_id }) => parent_id === callId);
  if (calls.length === 0) return null;
  return (
    <div className="tool-input">
      <p className="file-name">The subagent's calls</p>
      <div className="padded stack tight">
        {calls.map((call) => (
          <Call key={call.id} call={call} result={call.result} working={working} />
        ))}
      </div>
    </div>
  );
}

export function Call(props: Props): ReactNode {
  const { call, result, working } = props;
  const { edits, waiting } = useContext(CallsContext);
  const edit = edits.get(call.id ?? "");
  // A call that waits again, as after a rewind, is the agent's own once more.
  const edited = edit && (edit.inDoubt || !waiting.includes(call.id)) ? edit.args : undefined;
  return (
    <Fold
      summary={
        <>
          <ToolsIcon />
          <strong className="clipped call-name">{String(call.name)}</strong>
          <span className="mono muted clipped grow">{gist(edited ?? call.args)}</span>
          {edited && <span className="label">Edited</span>}
          <Outcome {...props} />
        </>
      }
    >
      <ToolInput args={edited ?? call.args} />
      {edited && (
        <div className="tool-input">
          <p className="file-name">What the agent had proposed</p>
          <ToolInput args={call.args} />
        </div>
      )}
      {call.id && <SubagentCalls callId={call.id} working={working} />}
      {result && (
        <div className="tool-input">
          <p className="file-name">Result</p>
          <Code text={outputOf(result) || "(empty)"} />
        </div>
      )}
    </Fold>
  );
}
