import { messageOf } from "../../../platform/errors.js";
import type { Scorer } from "../cases.js";
import type { CheckResult } from "../report.js";
import type { RunFiles } from "../run-files.js";
import type { Trial } from "../runner.js";
import type { Expectations } from "../schema.js";
import type { PlayedTurn } from "../turn.js";
import { checkSchema, checkValues } from "./json.js";
import { checkWithJudge, type Judge } from "./judge.js";
import { checkWithScorer } from "./scorer.js";
import { checkText, clip, show } from "./text.js";
import { checkNotCalled, checkToolCalls } from "./tool-calls.js";
import { checkCommand, checkCommit, checkFile, checkPatch } from "./workspace.js";

export interface Checking {
  turn: PlayedTurn;
  files: RunFiles;
  trial: Trial;
  judge?: Judge;
  scorer?: Scorer;
}

/** A turn must complete, unless the case says that it fails or is interrupted. */
function checkEnding({ error, interrupts }: PlayedTurn, wanted: Expectations): CheckResult {
  const failure = error && `${error.error}: ${error.message}`;
  const interrupted = interrupts !== null;
  const waiting = interrupts?.length
    ? `it waits for an answer to ${show(interrupts.map(({ value }) => value))}`
    : interrupted && "it is paused between two nodes";
  const actual = clip(failure || waiting || "it completed");
  if (wanted.error !== undefined) {
    return {
      check: "error",
      passed: failure?.includes(wanted.error) ?? false,
      expected: `to fail with ${show(wanted.error)}`,
      actual,
    };
  }
  if (wanted.interrupted)
    return { check: "interrupted", passed: interrupted, expected: "to wait for an answer", actual };
  return { check: "run", passed: !failure && !interrupted, expected: "to complete", actual };
}

/** Adds the result of each check to the trial. One that cannot be made has failed. */
export async function checkTurn(wanted: Expectations, checking: Checking): Promise<void> {
  const { turn, files, trial, judge, scorer } = checking;
  const { checks, signal } = trial;
  const make = async (check: string, work: () => Promise<CheckResult | CheckResult[]>): Promise<void> => {
    try {
      checks.push(...[await work()].flat());
    } catch (error) {
      signal.throwIfAborted();
      checks.push({ check, passed: false, expected: "to be checked", actual: clip(messageOf(error)) });
    }
  };

  const ending = checkEnding(turn, wanted);
  checks.push(ending);
  if (!ending.passed) return;
  if (turn.unusedAnswers > 0) {
    const actual = `${turn.unusedAnswers} of them never asked for`;
    checks.push({ check: "approvals", passed: false, expected: "every scripted answer to be used", actual });
  }
  checks.push(...checkText(turn.reply, wanted));
  if (wanted.jsonSchema) checks.push(checkSchema(turn, wanted.jsonSchema));
  if (wanted.values) checks.push(checkValues(turn, wanted.values));
  for (const kind of ["toolCalls", "rejectedToolCalls"] as const) {
    const calls = wanted[kind];
    if (calls) checks.push(checkToolCalls(turn, kind, calls));
  }

  const { notToolCalls, commit, patch, command, judge: criteria, scorer: scoring } = wanted;
  if (notToolCalls) await make("notToolCalls", () => checkNotCalled(turn, notToolCalls));
  for (const [path, file] of Object.entries(wanted.files ?? {}))
    await make(`file ${path}`, () => checkFile(files, path, file));
  if (commit) await make("commit", () => checkCommit(files, commit));
  if (patch) await make("patch", () => checkPatch(files, patch));
  if (command) await make("command", () => checkCommand(files, command));
  if (judge && criteria) await make("judge", () => checkWithJudge(judge, criteria, checking));
  if (scorer && scoring) {
    const { threadId, runId, input, reply, values, toolCalls } = turn;
    const reading = { readFile: (path: string) => files.read(path), patch: () => files.patch(), signal };
    const seen = { threadId, runId, input, reply, values, toolCalls, ...reading };
    await make("scorer", () => checkWithScorer(scorer, scoring.threshold, seen));
  }
}
