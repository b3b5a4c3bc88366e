// A subagent's calls are kept beside the thread's messages, where no client takes them for the agent's own.

import type { OutputLimit } from "./output-limit.js";
import type { SubagentCall, ToolCall } from "./values.js";

/** For one call's arguments, and again for its result. Every `values` event repeats them. */
const MAX_TEXT_BYTES = 32 * 1024;

// Each of these returns a new list, because a step that is still being stored holds the old one.

export function withCall(
  calls: SubagentCall[],
  namespace: string[],
  call: ToolCall,
  limit: OutputLimit,
): SubagentCall[] {
  const args = limit.cutArguments(call.args, MAX_TEXT_BYTES);
  const parent_id = namespace.at(-1)?.replace(/^tools:/, "") ?? "";
  return [...calls, { parent_id, id: call.id, name: call.name, args }];
}

export function withResult(
  calls: SubagentCall[],
  callId: string,
  { content, status }: NonNullable<SubagentCall["result"]>,
  limit: OutputLimit,
): SubagentCall[] {
  const index = calls.findLastIndex(({ id }) => id === callId);
  const call = calls[index];
  return call ? calls.with(index, { ...call, result: { content: limit.cut(content, MAX_TEXT_BYTES), status } }) : calls;
}
