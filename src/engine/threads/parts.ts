import type { Queryable } from "../../platform/db/database.js";
import { type DocumentNode, DocumentReader } from "../../platform/db/documents.js";
import { fromBytes } from "../../platform/db/lossless.js";
import { CheckpointDamaged } from "../../platform/errors.js";
import { graphDocuments } from "../../storage/checkpoints/graph/upkeep.js";

/** The digests of the parts that a thread's rows use, looked up among those of `holderId`. */
export async function usedParts(tx: Queryable, threadId: string, holderId = threadId): Promise<string[]> {
  const states = await tx.query<{ state: Uint8Array }>("SELECT state FROM tidemark.checkpoints WHERE thread_id = $1", [
    threadId,
  ]);
  const events = await tx.query<{ body: Uint8Array }>(
    `SELECT body FROM tidemark.events WHERE thread_id = $1 
       AND (get_byte(body, 0) = 0 OR position('"document":'::bytea IN body) > 0)`,
    [threadId],
  );
  const roots = [
    ...states.map(({ state }) => fromBytes<DocumentNode>(state)),
    ...events.flatMap(({ body }) => fromBytes<{ document?: DocumentNode }>(body).document ?? []),
    ...(await graphDocuments(tx, threadId)),
  ];
  return [...(await new DocumentReader(tx, holderId).partsOf({ a: roots })).keys()];
}

/** No attempt may be at work on the locked thread, since one counts on the parts that it has stored or read. */
export async function deleteUnusedParts(tx: Queryable, threadId: string): Promise<void> {
  await tx.query(
    `WITH thread AS (UPDATE tidemark.threads SET loose_parts = false WHERE thread_id = $1 AND loose_parts)
     DELETE FROM tidemark.parts WHERE thread_id = $1 AND digest NOT IN (SELECT unnest($2::text[]))`,
    [threadId, await usedParts(tx, threadId)],
  );
}

/** The same, for work that must not fail. A damaged part may name any of the others, so then all stay. */
export function sweepParts(tx: Queryable, threadId: string): Promise<void> {
  return deleteUnusedParts(tx, threadId).catch((error) => {
    if (!(error instanceof CheckpointDamaged)) throw error;
  });
}
