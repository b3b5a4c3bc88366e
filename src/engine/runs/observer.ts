import type { TokenCounts } from "../../sandbox/models/tokens.js";
import type { ClaimedRun } from "../queue/claim.js";

/** Hears what one attempt does. */
export interface AttemptObserver {
  used(tokens: TokenCounts): void;
  /** A checkpoint with files has been committed. `startedAt` is when its capture began, by `performance.now()`. */
  checkpointed(checkpoint: { kind: string; startedAt: number; uploadedBytes: number }): void;
  /** The attempt ended in any way but success. */
  stopped(cause: unknown): void;
}

/** Calls `work` for a claimed run, and watches it for metrics and traces. */
export type ObserveAttempt = (run: ClaimedRun, work: (observer: AttemptObserver) => Promise<void>) => Promise<void>;
