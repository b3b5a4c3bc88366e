import type { Database } from "../../platform/db/database.js";
import type { RunTransitions } from "../runs/transitions.js";
import { lockThread } from "../threads/lock.js";
import type { OwnedRun } from "./liveness.js";
import { recordSilence } from "./silent-attempts.js";

interface Recoverer {
  db: Database;
  transitions: RunTransitions;
  replicaId: string;
  /** Whether this process is working on the thread, or about to. */
  worksOn(threadId: string): boolean;
}

/**
 * Queues a run again that nobody works on: a dead worker's, or one of this worker's whose ending could not be stored.
 * That counts as a lost attempt, unless this replica knows that it lost its own to an outage.
 */
export function recover(found: OwnedRun, recoverer: Recoverer, afterOutage: boolean): Promise<void> {
  const { db, transitions, replicaId, worksOn } = recoverer;
  return db.transaction(async (tx) => {
    const thread = await lockThread(tx, found.threadId);
    if (thread?.activeRun !== found.runId || thread.activeAttempt !== found.attempt) return;
    if (found.own && worksOn(found.threadId)) return;
    const here = thread.activeReplica === replicaId;
    if (!here) await recordSilence(tx, thread);
    const reason = found.own ? "Its ending could not be stored." : "Its worker stopped answering.";
    await transitions.release(tx, thread, here && afterOutage ? undefined : reason);
  });
}
