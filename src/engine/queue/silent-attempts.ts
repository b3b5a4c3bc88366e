// A replica that has died and one that cannot reach the database look the same to the others. So an attempt whose
// replica falls silent is counted as lost, and the count is taken back if the replica reports an outage.
import { type Database, only, type Queryable, type Transaction } from "../../platform/db/database.js";
import { type LockedThread, lockThread } from "../threads/lock.js";

/** How long a run that is out of attempts waits for a silent replica's report. */
const REPORT_SECONDS = 60;

export async function recordSilence(tx: Transaction, thread: LockedThread): Promise<void> {
  await tx.query("INSERT INTO tidemark.silent_attempts (run_id, attempt, replica_id) VALUES ($1, $2, $3)", [
    thread.activeRun,
    thread.activeAttempt,
    thread.activeReplica,
  ]);
}

/** When to look at the run again, if a report may still take back one of its lost attempts. */
export async function awaitedReport(tx: Transaction, runId: string): Promise<Date | null> {
  const rows = await tx.query<{ again: Date | null }>(
    `SELECT max(now() + interval '2 seconds') AS again FROM tidemark.silent_attempts
     WHERE run_id = $1 AND counted_at > now() - make_interval(secs => $2)`,
    [runId, REPORT_SECONDS],
  );
  return only(rows).again;
}

/** The replica had died, so its lost attempts stand. */
export async function confirmSilences(db: Queryable, replicaId: string): Promise<void> {
  await db.query("DELETE FROM tidemark.silent_attempts WHERE replica_id = $1", [replicaId]);
}

/** The replica was cut off from the database, so its lost attempts do not count. */
export async function excuseSilences(db: Database, replicaId: string): Promise<void> {
  const runs = await db.query<{ thread_id: string; run_id: string }>(
    `SELECT DISTINCT thread_id, run_id FROM tidemark.silent_attempts JOIN tidemark.runs USING (run_id)
     WHERE replica_id = $1`,
    [replicaId],
  );
  for (const { thread_id, run_id } of runs) {
    await db.transaction(async (tx) => {
      await lockThread(tx, thread_id);
      await tx.query(
        `WITH excused AS (DELETE FROM tidemark.silent_attempts WHERE run_id = $1 AND replica_id = $2 RETURNING 1)
         UPDATE tidemark.runs SET lost_attempts = lost_attempts - (SELECT count(*) FROM excused) WHERE run_id = $1`,
        [run_id, replicaId],
      );
    });
  }
}
