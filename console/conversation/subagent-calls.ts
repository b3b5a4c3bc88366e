import type { Message, ToolCall, Values } from "../../src/client/wire/values";
import { isJsonObject } from "../../src/platform/json";

export interface SubagentCall extends ToolCall {
  /** The id of the call that started the subagent. */
  parent_id: string;
  result?: Message;
}

export function isSubagentCall(call: unknown): call is SubagentCall {
  return isJsonObject(call) && typeof call.parent_id === "string";
}

/** A graph's state may have anything under this name. */
export function subagentCallsOf({ subagent_calls }: Values): SubagentCall[] {
  return Array.isArray(subagent_calls) ? subagent_calls.filter(isSubagentCall) : [];
}

/** A run tells of a call as it starts and as it ends, which is before the values have it. */
export function withSubagentCall(values: Values, call: SubagentCall): Values {
  const calls = subagentCallsOf(values);
  const at = call.result ? calls.findLastIndex(({ id }) => id === call.id) : -1;
  return { ...values, subagent_calls: at < 0 ? [...calls, call] : calls.with(at, call) };
}
