import { randomUUID } from "node:crypto";
import type { Checkpoint } from "../checkpoints/rows.js";
import type { Database, Transaction } from "../db/database.js";
import { DocumentReader } from "../db/documents.js";
import { fromBytes, toSearchable } from "../db/lossless.js";
import { TidemarkError } from "../errors.js";
import type { JsonObject } from "../json.js";
import type { Principal } from "../principal.js";
import { lockOwnThread, requireKeptCheckpoint } from "./threads.js";

/** Makes a checkpoint the thread's state. */
async function moveHead(tx: Transaction, threadId: string, checkpointId: string): Promise<void> {
  await tx.query(
    `UPDATE tidemark.threads SET head_id = $2, updated_at = now(), state_updated_at = now(),
       status = CASE kind WHEN 'paused' THEN 'interrupted' ELSE 'idle' END
     FROM tidemark.checkpoints WHERE threads.thread_id = $1 AND checkpoint_id = $2`,
    [threadId, checkpointId],
  );
}

/** Copies a checkpoint and its ancestors, and returns the copy's id. Packs are shared by listing them again. */
async function copyLineage(tx: Transaction, { threadId, checkpointId }: Checkpoint, forkId: string): Promise<string> {
  const copyId = randomUUID();
  await tx.query(
    `WITH RECURSIVE lineage AS (
       SELECT * FROM tidemark.checkpoints WHERE checkpoint_id = $1
       UNION ALL
       SELECT parent.* FROM tidemark.checkpoints parent JOIN lineage ON parent.checkpoint_id = lineage.parent_id
     ), renamed AS MATERIALIZED (
       SELECT *, CASE checkpoint_id WHEN $1 THEN $3 ELSE gen_random_uuid() END AS copy_id
       FROM lineage WHERE kind <> 'step' OR checkpoint_id = $1
     ), copies AS (
       INSERT INTO tidemark.checkpoints (checkpoint_id, thread_id, owner, parent_id, run_id, attempt, kind, format, state,
         snapshots, event_seq, created_at, removed_at)
       SELECT copy_id, $2, owner, lag(copy_id) OVER (ORDER BY position), run_id, attempt, replace(kind, 'step', 'partial'),
         format, state, snapshots, 0, created_at, removed_at
       FROM renamed ORDER BY position
     )
     INSERT INTO tidemark.checkpoint_packs SELECT copy_id, pack_id FROM renamed JOIN tidemark.checkpoint_packs USING (checkpoint_id)`,
    [checkpointId, forkId, copyId],
  );
  await copyParts(tx, threadId, forkId);
  return copyId;
}

/** Only the parts that the copied states use, so that nothing said after the fork's point outlives its source. */
async function copyParts(tx: Transaction, sourceId: string, forkId: string): Promise<void> {
  const sql = "SELECT state FROM tidemark.checkpoints WHERE thread_id = $1 ORDER BY position DESC";
  const documents = new DocumentReader(tx, sourceId);
  const digests = new Set<string>();
  for (const { state } of await tx.query<{ state: Uint8Array }>(sql, [forkId])) {
    await documents.read(fromBytes(state));
    for (const digest of documents.digests) digests.add(digest);
  }
  await tx.query(
    "INSERT INTO tidemark.parts SELECT $2, digest, body FROM tidemark.parts WHERE thread_id = $1 AND digest = ANY($3::text[])",
    [sourceId, forkId, [...digests]],
  );
}

/** Forks and rewinds threads. Neither touches the store. */
export class Branching {
  constructor(private readonly db: Database) {}

  /**
   * Starts a new thread from a kept checkpoint, by default the latest, and returns its id. The source's lock keeps
   * retention and deletion from taking the packs before the copies list them.
   */
  fork(principal: Principal, sourceId: string, at: { checkpoint_id?: string; metadata?: JsonObject }): Promise<string> {
    return this.db.transaction(async (tx) => {
      const { threadId, headId } = await lockOwnThread(tx, principal, sourceId);
      const checkpointId = at.checkpoint_id ?? headId;
      const checkpoint = checkpointId ? await requireKeptCheckpoint(tx, threadId, checkpointId) : undefined;
      const forkId = randomUUID();
      await tx.query(
        `INSERT INTO tidemark.threads (thread_id, owner, metadata)
         SELECT $2, owner, metadata || $3::text::jsonb FROM tidemark.threads WHERE thread_id = $1`,
        [
          threadId,
          forkId,
          toSearchable({
            forked_from: { thread_id: threadId, checkpoint_id: checkpoint?.checkpointId ?? null },
            ...at.metadata,
          }),
        ],
      );
      if (checkpoint) await moveHead(tx, forkId, await copyLineage(tx, checkpoint, forkId));
      return forkId;
    });
  }

  /** The thread's next run starts from this checkpoint. Later ones stay, for as long as retention keeps them. */
  rewind(principal: Principal, id: string, checkpointId: string): Promise<void> {
    return this.db.transaction(async (tx) => {
      const { threadId, jobId } = await lockOwnThread(tx, principal, id);
      if (jobId)
        throw new TidemarkError(
          "ThreadBusy",
          "conflict",
          `Thread ${threadId} has an unfinished run. Cancel it or wait, and then rewind.`,
        );
      await moveHead(tx, threadId, (await requireKeptCheckpoint(tx, threadId, checkpointId)).checkpointId);
    });
  }
}
