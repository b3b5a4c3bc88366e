import type { Message, ToolCall, Values } from "../../src/client/wire/values";
import { isJsonObject } from "../../src/platform/json";

export interface SubagentCall extends ToolCall {
  /** The id of the call that started the subagent. */
  parent_id: string;
  result?: Message;
}

/** A graph's state may have anything under this name. */
export function subagentCallsOf({ subagent_calls }: Values): SubagentCall[] {
  const entries: unknown[] = Array.isArray(subagent_calls) ? subagent_calls : [];
  return entries.filter((call): call is SubagentCall => isJsonObject(call) && typeof call.parent_id === "string");
}
