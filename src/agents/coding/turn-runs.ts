import type { Turn } from "./harness.js";

/** Part of what a harness stores with each checkpoint. */
export interface TurnRuns {
  /** The runs that led here since the user's message. Each answer to an approval adds one. */
  turn_runs?: string[];
}

/** The runs whose spending counts towards this turn's limits, this one last. After a rewind, the undone ones do not. */
export function runsOfTurn({ attempt, native }: Turn): string[] {
  const { base } = attempt;
  const { request, runId } = attempt.run;
  if (!request.command || !base) return [runId];
  const { turn_runs = [base.checkpoint.runId] } = (native ?? {}) as TurnRuns;
  return [...new Set([...turn_runs, runId])];
}
