import { prepared, type Queryable } from "../../platform/db/database.js";
import { type DocumentNode, DocumentReader } from "../../platform/db/documents.js";
import { fromBytes } from "../../platform/db/lossless.js";
import { CheckpointDamaged } from "../../platform/errors.js";
import type { CheckpointState } from "../../storage/checkpoints/rows.js";

const HEAD = prepared(`SELECT state FROM tidemark.threads JOIN tidemark.checkpoints USING (thread_id)
  WHERE thread_id = $1 AND checkpoint_id = head_id`);

/** A thread's values at this moment. `undefined` if it has none, or is gone. */
export async function currentValues(db: Queryable, threadId: string): Promise<unknown> {
  const read = async (): Promise<unknown> => {
    const [head] = await db.query<{ state: Uint8Array }>(HEAD, [threadId]);
    if (!head) return undefined;
    return (await new DocumentReader(db, threadId).read<CheckpointState>(fromBytes<DocumentNode>(head.state))).values;
  };
  // Parts also go missing when the thread is deleted or pruned between the two reads.
  return read().catch((error) => (error instanceof CheckpointDamaged ? read() : Promise.reject(error)));
}
