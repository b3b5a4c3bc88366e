import type { Queryable } from "../../platform/db/database.js";
import { type DocumentNode, DocumentReader } from "../../platform/db/documents.js";
import { fromBytes } from "../../platform/db/lossless.js";
import { CheckpointDamaged } from "../../platform/errors.js";
import { graphDocuments } from "../../storage/checkpoints/graph/upkeep.js";
import { digestsIn } from "../attachments/addresses.js";
import { attachmentsWithoutRun, copyAttachments, deleteAttachments, hasAttachments } from "../attachments/rows.js";

/** The digests of what a thread's rows use. */
interface Used {
  parts: string[];
  /** It goes through all of their text. */
  attachments(): string[];
}

/** The parts are looked up among those of `holderId`. */
async function usedBy(tx: Queryable, threadId: string, holderId = threadId): Promise<Used> {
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
  const parts = await new DocumentReader(tx, holderId).partsOf({ a: roots });
  return {
    parts: [...parts.keys()],
    attachments: () => [...new Set([...roots, ...parts.values()].flatMap((node) => digestsIn(JSON.stringify(node))))],
  };
}

/** Copies only what the fork's rows use, so that nothing said after the fork's point outlives its source. */
export async function copyUsedParts(tx: Queryable, sourceId: string, forkId: string): Promise<void> {
  const used = await usedBy(tx, forkId, sourceId);
  await tx.query(
    "INSERT INTO tidemark.parts SELECT $2, digest, body FROM tidemark.parts WHERE thread_id = $1 AND digest = ANY($3::text[])",
    [sourceId, forkId, used.parts],
  );
  if (await hasAttachments(tx, sourceId)) await copyAttachments(tx, sourceId, forkId, used.attachments());
}

/** No attempt may be at work on the locked thread, since one counts on the parts that it has stored or read. */
export async function deleteUnusedParts(tx: Queryable, threadId: string): Promise<void> {
  const used = await usedBy(tx, threadId);
  await tx.query(
    `WITH thread AS (UPDATE tidemark.threads SET loose_parts = false WHERE thread_id = $1 AND loose_parts)
     DELETE FROM tidemark.parts WHERE thread_id = $1 AND digest NOT IN (SELECT unnest($2::text[]))`,
    [threadId, used.parts],
  );
  const loose = await attachmentsWithoutRun(tx, threadId);
  if (loose.length === 0) return;
  const named = new Set(used.attachments());
  await deleteAttachments(
    tx,
    threadId,
    loose.filter((digest) => !named.has(digest)),
  );
}

/** The same, for work that must not fail. A damaged part may name any of the others, so then all stay. */
export function sweepParts(tx: Queryable, threadId: string): Promise<void> {
  return deleteUnusedParts(tx, threadId).catch((error) => {
    if (!(error instanceof CheckpointDamaged)) throw error;
  });
}
