import type { EvalToolCall } from "../cases.js";
import type { CheckResult } from "../report.js";
import type { PlayedTurn } from "../turn.js";
import { includesPart } from "./json.js";
import { clip, show } from "./text.js";

type Call = Pick<EvalToolCall, "name"> & Partial<EvalToolCall>;

function list(calls: readonly Call[]): string {
  return clip(calls.map(({ name, args }) => (args ? `${name} ${show(args)}` : name)).join("\n")) || "no tool calls";
}

export function checkToolCalls(made: readonly EvalToolCall[], wanted: readonly Call[]): CheckResult {
  let found = 0;
  for (const { name, args } of made) {
    const next = wanted[found];
    if (next?.name === name && (!next.args || includesPart(args, next.args))) found++;
  }
  return { check: "toolCalls", passed: found === wanted.length, expected: list(wanted), actual: list(made) };
}

export async function checkNotCalled(turn: PlayedTurn, names: readonly string[]): Promise<CheckResult> {
  const forbidden = ({ name }: EvalToolCall): boolean => names.includes(name);
  const own = turn.toolCalls.filter(forbidden);
  const found = own.length > 0 ? own : (await turn.startedCalls()).filter(forbidden);
  const [passed, made] = found.length > 0 ? [false, found] : [true, turn.toolCalls];
  return { check: "notToolCalls", passed, expected: `no call to ${names.join(" or ")}`, actual: list(made) };
}
