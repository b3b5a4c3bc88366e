// Each function runs with the thread locked, and returns the packs that may now be unused.
import type { Queryable } from "../../platform/db/database.js";

export interface Retention {
  /** How many completed turns keep their files. `null` keeps all. */
  turns: number | null;
  /** Whether a run's step checkpoints stay for as long as its turn does. */
  steps: boolean;
}

async function packIds(tx: Queryable, sql: string, values: unknown[]): Promise<number[]> {
  return (await tx.query<{ pack_id: number }>(sql, values)).map((row) => row.pack_id);
}

/** Of a row called `candidate`: it is pinned, or a run that has yet to end starts from it. */
const HELD = `(candidate.pinned OR EXISTS (SELECT FROM tidemark.runs
  WHERE thread_id = $1 AND status IN ('pending', 'running') AND start_from = candidate.checkpoint_id))`;

/**
 * Deletes a run's checkpoints, or only its steps, but none that is held, nor the origin of one that is. Their children
 * are joined to the nearest that is left.
 */
export function deleteRunCheckpoints(
  tx: Queryable,
  threadId: string,
  runId: string,
  which: "all" | "steps",
): Promise<number[]> {
  return packIds(
    tx,
    `WITH RECURSIVE held AS (
       SELECT checkpoint_id FROM tidemark.checkpoints candidate WHERE thread_id = $1 AND run_id = $2 AND ${HELD}
     ), deleted AS (
       DELETE FROM tidemark.checkpoints
       WHERE thread_id = $1 AND run_id = $2 AND ($3 OR kind = 'step') AND checkpoint_id NOT IN (TABLE held)
         AND (kind <> 'origin' OR NOT EXISTS (TABLE held))
       RETURNING checkpoint_id, parent_id
     ), heirs AS (
       SELECT * FROM deleted WHERE NOT EXISTS (SELECT FROM deleted other WHERE other.checkpoint_id = deleted.parent_id)
       UNION ALL
       SELECT deleted.checkpoint_id, heirs.parent_id FROM deleted JOIN heirs ON deleted.parent_id = heirs.checkpoint_id
     ), joined AS (
       UPDATE tidemark.checkpoints child SET parent_id = heirs.parent_id FROM heirs
       WHERE child.thread_id = $1 AND child.parent_id = heirs.checkpoint_id
         AND child.checkpoint_id NOT IN (SELECT checkpoint_id FROM deleted)
     ) SELECT DISTINCT pack_id FROM tidemark.checkpoint_packs JOIN deleted USING (checkpoint_id)`,
    [threadId, runId, which === "all"],
  );
}

/**
 * Takes the files from old checkpoints. It keeps the newest `turns` completed turns, as many unfinished ones from the
 * same stretch, the steps of all those, the thread's origin and head, those that are held, and the one that the latest
 * run rewound to, from which the next may well try again.
 */
export function applyRetention(
  tx: Queryable,
  threadId: string,
  turns: number,
  rewoundTo: string | null,
): Promise<number[]> {
  return packIds(
    tx,
    `WITH ends AS (
       SELECT run_id, kind = 'turn' AS complete,
         row_number() OVER (PARTITION BY kind = 'turn' ORDER BY position DESC) AS rank,
         count(*) FILTER (WHERE kind = 'turn') OVER (ORDER BY position DESC) AS turns_since
       FROM tidemark.checkpoints WHERE thread_id = $1 AND kind NOT IN ('origin', 'step') AND snapshots IS NOT NULL
     ), removed AS (
       UPDATE tidemark.checkpoints candidate SET removed_at = now(), snapshots = NULL
       WHERE thread_id = $1 AND snapshots IS NOT NULL AND kind <> 'origin' AND NOT ${HELD}
         AND checkpoint_id IS DISTINCT FROM $3::uuid
         AND checkpoint_id IS DISTINCT FROM (SELECT head_id FROM tidemark.threads WHERE thread_id = $1)
         AND run_id NOT IN (SELECT run_id FROM ends WHERE rank <= $2 AND (complete OR turns_since < $2))
       RETURNING checkpoint_id
     ), released AS (
       DELETE FROM tidemark.checkpoint_packs WHERE checkpoint_id IN (SELECT checkpoint_id FROM removed) RETURNING pack_id
     ) SELECT DISTINCT pack_id FROM released`,
    [threadId, turns, rewoundTo],
  );
}

/** Ends the leases that a run took while capturing. */
export function releaseLeases(tx: Queryable, holder: string): Promise<number[]> {
  return packIds(
    tx,
    `WITH ended AS (DELETE FROM tidemark.pack_leases WHERE holder = $1 RETURNING pack_id)
     SELECT pack_id FROM ended
     WHERE NOT EXISTS (SELECT FROM tidemark.checkpoint_packs used WHERE used.pack_id = ended.pack_id)`,
    [holder],
  );
}

export function threadPackIds(tx: Queryable, threadId: string): Promise<number[]> {
  return packIds(
    tx,
    `SELECT DISTINCT pack_id FROM tidemark.checkpoints JOIN tidemark.checkpoint_packs USING (checkpoint_id)
     WHERE thread_id = $1`,
    [threadId],
  );
}
