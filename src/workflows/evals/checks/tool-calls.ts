import { CLAUDE_TOOLS } from "../../../agents/claude/settings.js";
import { CODEX_ALIASES, CODEX_CALLS } from "../../../agents/codex/settings.js";
import { matchesName } from "../../../agents/coding/approvals/policy.js";
import { suggest } from "../../../platform/config/suggestions.js";
import type { EvalToolCall } from "../cases.js";
import type { CheckResult } from "../report.js";
import type { PlayedTurn } from "../turn.js";
import { writtenIn } from "../turn-calls.js";
import { includesPart } from "./json.js";
import { clip, show } from "./text.js";

type Call = Pick<EvalToolCall, "name"> & Partial<EvalToolCall>;

/** Each harness's own tools, and the other names that they go by. */
const HARNESSES = new Map([
  ["claude", { tools: CLAUDE_TOOLS, aliases: new Map([["task", "Agent"]]) }],
  ["codex", { tools: [...CODEX_CALLS, "spawn_agent", "web_search"], aliases: CODEX_ALIASES }],
]);

function list(calls: readonly Call[]): string {
  return clip(calls.map(({ name, args }) => (args ? `${name} ${show(args)}` : name)).join("\n")) || "no tool calls";
}

function ownName({ harness }: PlayedTurn, name: string): string {
  return HARNESSES.get(harness ?? "")?.aliases.get(name.toLowerCase()) ?? name;
}

/** Harnesses respell an MCP tool's name, and put some tools under a prefix. */
function isNamed(pattern: string, name: string): boolean {
  return [pattern, `*__${pattern}`].some((each) => matchesName(each.replaceAll("-", "_"), name.replaceAll("-", "_")));
}

export function checkToolCalls(
  turn: PlayedTurn,
  check: "toolCalls" | "rejectedToolCalls",
  wanted: readonly Call[],
): CheckResult {
  let found = 0;
  for (const { name, args } of turn[check]) {
    const next = wanted[found];
    if (next && ownName(turn, next.name) === name && (!next.args || includesPart(args, next.args))) found++;
  }
  const rejected =
    check === "toolCalls" && turn.rejectedToolCalls.length > 0 ? `\nRejected: ${list(turn.rejectedToolCalls)}` : "";
  return { check, passed: found === wanted.length, expected: list(wanted), actual: list(turn[check]) + rejected };
}

/** A name that no call can have would always pass. */
function requireKnown({ harness }: PlayedTurn, names: readonly string[]): void {
  if (harness === "command") throw new Error("A command agent makes no tool calls, so this could never fail.");
  const { tools } = HARNESSES.get(harness ?? "") ?? {};
  if (!tools) return;
  for (const name of names) {
    if (/^mcp__(.+__.|.*\*)|^(?!mcp__).*__|^\*/i.test(name) || tools.some((tool) => isNamed(name, tool))) continue;
    throw new Error(
      `A ${harness} agent has no tool ${name}. An MCP tool is mcp__<server>__<tool>. ${suggest(name, tools)}`,
    );
  }
}

export async function checkNotCalled(turn: PlayedTurn, given: readonly string[]): Promise<CheckResult> {
  const names = given.map((name) => ownName(turn, name));
  const inside = (call: EvalToolCall): EvalToolCall[] | undefined => (turn.harness === "codex" ? writtenIn(call) : []);
  const forbidden = (call: EvalToolCall): boolean =>
    [call, ...(inside(call) ?? [])].some(({ name }) => names.some((pattern) => isNamed(pattern, name)));
  const calls = turn.toolCalls.some(forbidden) ? turn.toolCalls : [...turn.toolCalls, ...(await turn.startedCalls())];
  const found = calls.filter(forbidden);
  const result = { check: "notToolCalls", expected: `no call to ${given.join(" or ")}` };
  if (found.length > 0) return { ...result, passed: false, actual: list(found) };
  requireKnown(turn, names);
  const unread = calls.find((call) => !inside(call));
  if (unread) return { ...result, passed: false, actual: `a script that could call any tool: ${list([unread])}` };
  return { ...result, passed: true, actual: list(turn.toolCalls) };
}
