// Which tool calls a turn made, and which it only proposed.
import { isDeepStrictEqual } from "node:util";
import { textArgument } from "../../agents/codex/items.js";
import { callsInScript } from "../../agents/codex/script.js";
import { isJsonObject } from "../../platform/json.js";
import type { EvalToolCall } from "./cases.js";

export interface Call extends EvalToolCall {
  id?: string;
}

const STRING = /"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`(?:[^`\\]|\\.)*`|\/\/.*/g;
const BRANCH = /\b(if|for|while|do|switch|try|function|return|throw|exit|break|get|set|async)\b|=>|\?|&&|\|\||\)\s*\{/;
const CUT = /\[\.\.\. \d+ bytes/;

/** A graph's request for approval names no id, so its call is told by its arguments. */
export function without(proposed: readonly Call[], refused: readonly Call[]): Call[] {
  const made = [...proposed];
  for (const { id, name, args } of refused) {
    const at = made.findIndex((call) =>
      id ? call.id === id : call.name === name && isDeepStrictEqual(call.args, args),
    );
    if (at >= 0) made.splice(at, 1);
  }
  return made;
}

function codeOf({ name, args }: EvalToolCall): string | undefined {
  return name === "exec" ? String((isJsonObject(args) && args.code) || "") : undefined;
}

/** The calls that are written in a script of Codex's, or `undefined` if it could make others. */
export function writtenIn(call: EvalToolCall): EvalToolCall[] | undefined {
  const code = codeOf(call);
  if (code === undefined) return [];
  const inner = CUT.test(code) ? undefined : callsInScript(code);
  return inner?.map(({ name, args }) => ({
    name,
    args: typeof args === "string" ? { [textArgument(name)]: args } : args,
  }));
}

/** Those of them that it is sure to reach, because it has no branch. */
export function reachedIn(call: EvalToolCall): EvalToolCall[] {
  return BRANCH.test(codeOf(call)?.replace(STRING, "") ?? "") ? [] : (writtenIn(call) ?? []);
}
