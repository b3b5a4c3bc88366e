// What rolling back, copying and pruning do to a graph's own rows. Each runs with the thread locked.
import type { Queryable } from "../../../platform/db/database.js";
import type { DocumentNode } from "../../../platform/db/documents.js";
import { fromBytes } from "../../../platform/db/lossless.js";
import { NO_RUN } from "../rows.js";
import type { CopyPoint } from "./formats.js";
import type { CheckpointBody, WritesBody } from "./rows.js";

/** Call once the run's checkpoints are deleted. If one had to stay, so does all that it may be rebuilt from. */
export async function deleteRunGraphRows(tx: Queryable, threadId: string, runId: string): Promise<void> {
  const unneeded = `thread_id = $1 AND run_id = $2
    AND NOT EXISTS (SELECT FROM tidemark.checkpoints WHERE thread_id = $1 AND run_id = $2)`;
  await tx.query(
    `WITH writes AS (DELETE FROM tidemark.graph_writes WHERE ${unneeded})
     DELETE FROM tidemark.graph_checkpoints WHERE ${unneeded}`,
    [threadId, runId],
  );
}

/**
 * Call once the fork has its checkpoints. The work that went on from the tip comes only `withPending`, and even then not
 * that of a run which went past it. Pruning cuts the lineage, and leaves a subgraph that keeps its state between calls
 * with checkpoints whose root is gone. Those are copied too.
 */
export async function copyGraphRows(tx: Queryable, from: CopyPoint, forkId: string): Promise<void> {
  const notLater = (rootId: string): string => `(${rootId} <> $3 OR ($4 AND run_id NOT IN (TABLE passing)))`;
  await tx.query(
    `WITH RECURSIVE lineage AS (
       SELECT $3::text COLLATE "C" AS id
       UNION
       SELECT parent_id FROM lineage, tidemark.graph_checkpoints
       WHERE thread_id = $1 AND checkpoint_ns = '' AND checkpoint_id = id
     ), passing AS (
       SELECT run_id FROM tidemark.graph_checkpoints
       WHERE thread_id = $1 AND checkpoint_ns = '' AND parent_id = $3 AND run_id <> $5
         AND run_id NOT IN (SELECT run_id FROM tidemark.checkpoints WHERE thread_id = $1 AND checkpoint_id = $3::text::uuid)
     ), copied AS (
       INSERT INTO tidemark.graph_checkpoints (thread_id, run_id, checkpoint_ns, checkpoint_id, parent_id, root_id, body)
       SELECT $2, run_id, checkpoint_ns, checkpoint_id, parent_id, root_id, body FROM tidemark.graph_checkpoints
       WHERE thread_id = $1 AND (coalesce(root_id, checkpoint_id) IN (TABLE lineage) OR (root_id < $3 AND root_id NOT IN (
           SELECT checkpoint_id FROM tidemark.graph_checkpoints WHERE thread_id = $1 AND checkpoint_ns = '')))
         AND (root_id IS NULL OR ${notLater("root_id")})
       RETURNING checkpoint_ns, checkpoint_id, root_id
     )
     INSERT INTO tidemark.graph_writes (thread_id, run_id, checkpoint_ns, checkpoint_id, body)
     SELECT $2, run_id, checkpoint_ns, checkpoint_id, body FROM tidemark.graph_writes JOIN copied USING (checkpoint_ns, checkpoint_id)
     WHERE thread_id = $1 AND ${notLater("coalesce(root_id, checkpoint_id)")} ORDER BY position`,
    [from.threadId, forkId, from.checkpointId, from.withPending, NO_RUN],
  );
}

/**
 * Call once the thread's other checkpoints are deleted. A delta channel is rebuilt from the writes since its last
 * snapshot, so where one is in use the ancestors stay. So does a subgraph that keeps its state between calls, whose
 * namespace has no task id in it.
 */
export async function pruneGraphRows(tx: Queryable, threadId: string, keepAncestors: boolean): Promise<void> {
  await tx.query(
    `WITH RECURSIVE kept AS (
       SELECT checkpoint_id::text COLLATE "C" AS id FROM tidemark.checkpoints WHERE thread_id = $1
       UNION
       SELECT parent_id FROM kept, tidemark.graph_checkpoints
       WHERE $2 AND thread_id = $1 AND checkpoint_ns = '' AND checkpoint_id = id AND parent_id IS NOT NULL
     ), deleted AS (
       DELETE FROM tidemark.graph_checkpoints
       WHERE thread_id = $1 AND coalesce(root_id, checkpoint_id) NOT IN (TABLE kept)
         AND (checkpoint_ns = '' OR checkpoint_ns LIKE '%:%')
       RETURNING checkpoint_ns, checkpoint_id
     )
     DELETE FROM tidemark.graph_writes WHERE thread_id = $1 AND (checkpoint_ns, checkpoint_id) IN (TABLE deleted)`,
    [threadId, keepAncestors],
  );
}

/** The roots of all the documents in a thread's graph rows. */
export async function graphDocuments(tx: Queryable, threadId: string): Promise<DocumentNode[]> {
  const rows = await tx.query<{ body: Uint8Array }>(
    `SELECT body FROM tidemark.graph_checkpoints WHERE thread_id = $1
     UNION ALL SELECT body FROM tidemark.graph_writes WHERE thread_id = $1`,
    [threadId],
  );
  return rows.flatMap((row) => {
    const body = fromBytes<CheckpointBody | WritesBody>(row.body);
    if ("writes" in body) return body.writes.map(([, , value]) => value[1]);
    return [body.checkpoint, body.metadata[1], ...body.channels.map(([, value]) => value[1])];
  });
}
