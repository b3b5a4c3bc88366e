// Runs sessions side by side and their turns in order. What a turn does is not its concern.
import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import pLimit from "p-limit";
import { messageOf } from "../../platform/errors.js";
import { type CaseResult, combineTrials, skippedTrial, type TrialResult, totalUsage } from "./report.js";
import type { Selectable } from "./sessions.js";

/** A case in progress. Whatever is added to it is reported, however the case ends. */
export interface Trial extends Pick<TrialResult, "runIds" | "reply" | "checks" | "usage"> {
  readonly threadId: string;
  /** Aborted when the case times out or the evaluation is stopped. */
  readonly signal: AbortSignal;
}

/** Thrown by a case that does not apply. The session goes on. */
export class NotApplicable extends Error {}

export interface RunnableCase extends Selectable {
  agent: string;
  /** An existing thread for the session that this case begins. */
  threadId?: string;
  timeoutSeconds: number;
  minPassRate: number;
  /** Once the trial's signal aborts, it must stop what it started and reject. */
  perform(trial: Trial): Promise<void>;
}

export interface EvalProgress {
  name: string;
  /** Counts from 1. */
  repeat: number;
  /** Absent when the case has only begun. */
  result?: TrialResult;
}

export interface RunnerOptions {
  concurrency: number;
  repeat: number;
  signal: AbortSignal;
  onProgress(progress: EvalProgress): void;
}

const STOPPED = "The evaluation was stopped.";

async function runTrial(each: RunnableCase, threadId: string, stop: AbortSignal): Promise<TrialResult> {
  const ended = new AbortController();
  const end = (why: string): void => ended.abort(new Error(why));
  const onStop = (): void => end(STOPPED);
  const timer = setTimeout(end, each.timeoutSeconds * 1000, `It took longer than ${each.timeoutSeconds} s.`);
  stop.addEventListener("abort", onStop);
  const trial: Trial = { threadId, signal: ended.signal, runIds: [], checks: [], usage: totalUsage([]) };
  const started = performance.now();
  let outcome: Pick<TrialResult, "status" | "reason">;
  try {
    await each.perform(trial);
    outcome = { status: trial.checks.every((check) => check.passed) ? "passed" : "failed" };
  } catch (error) {
    const skipped = stop.aborted || error instanceof NotApplicable;
    outcome = { status: skipped ? "skipped" : "failed", reason: messageOf(ended.signal.reason ?? error) };
  } finally {
    clearTimeout(timer);
    stop.removeEventListener("abort", onStop);
  }
  const { signal: _, checks, ...facts } = trial;
  return { ...outcome, ...facts, checks: [...checks], durationMs: Math.round(performance.now() - started) };
}

async function runSession(turns: RunnableCase[], repeat: number, options: RunnerOptions): Promise<TrialResult[]> {
  const { signal, onProgress } = options;
  const threadId = turns[0]?.threadId ?? randomUUID();
  const results: TrialResult[] = [];
  let failure: string | undefined;
  for (const each of turns) {
    const { name } = each;
    const obstacle = failure ?? (signal.aborted ? STOPPED : undefined);
    if (!obstacle) onProgress({ name, repeat });
    const result = obstacle ? skippedTrial(obstacle) : await runTrial(each, threadId, signal);
    if (result.status === "failed") failure = `An earlier turn, ${JSON.stringify(name)}, failed.`;
    results.push(result);
    onProgress({ name, repeat, result });
  }
  return results;
}

/** Returns a result for each case, session by session. */
export async function runSessions(sessions: RunnableCase[][], options: RunnerOptions): Promise<CaseResult[]> {
  setMaxListeners(0, options.signal);
  const limit = pLimit(options.concurrency);
  const repeats = Array.from({ length: options.repeat }, (_, index) => index + 1);
  const results = await Promise.all(
    sessions.map(async (turns) => {
      const passes = await Promise.all(repeats.map((repeat) => limit(() => runSession(turns, repeat, options))));
      return turns.map((each, turn) =>
        combineTrials(
          each,
          passes.flatMap((trials) => trials[turn] ?? []),
          each.minPassRate,
        ),
      );
    }),
  );
  return results.flat();
}
