import type { Queryable } from "../../platform/db/database.js";
import { DocumentReader } from "../../platform/db/documents.js";
import { findBase } from "../../storage/checkpoints/rows.js";
import { searchableValues } from "./searchable-values.js";

/** Makes a stored checkpoint, or none, the state of a locked thread. The status of one at rest follows. */
export async function setHead(tx: Queryable, threadId: string, checkpointId: string | null): Promise<void> {
  const head = checkpointId ? await findBase(tx, new DocumentReader(tx, threadId), threadId, checkpointId) : undefined;
  await tx.query(
    `UPDATE tidemark.threads SET head_id = $2, searchable_values = $3::text::jsonb, updated_at = now(),
       state_updated_at = now(), status = CASE WHEN job_id IS NULL THEN $4 ELSE status END
     WHERE thread_id = $1`,
    [
      threadId,
      checkpointId,
      searchableValues(head?.state.values),
      head?.checkpoint.kind === "paused" ? "interrupted" : "idle",
    ],
  );
}
