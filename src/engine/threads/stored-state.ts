// What checkpoints hold, for code that has a transaction or a row in hand. Everything else asks `ThreadStates`.
import { prepared, type Queryable } from "../../platform/db/database.js";
import { type DocumentNode, DocumentReader } from "../../platform/db/documents.js";
import { fromBytes } from "../../platform/db/lossless.js";
import { CheckpointDamaged } from "../../platform/errors.js";
import { type Checkpoint, type CheckpointState, findCheckpoint } from "../../storage/checkpoints/rows.js";

export interface StoredState extends Omit<CheckpointState, "native"> {
  /** Absent until the thread's first checkpoint. */
  checkpoint: Checkpoint | undefined;
}

export const NO_STATE: StoredState = { checkpoint: undefined, values: {}, tasks: [] };

/** `undefined` if the checkpoint has been deleted since its row was read. */
export async function stateOf(db: Queryable, checkpoint: Checkpoint): Promise<StoredState | undefined> {
  const { threadId, checkpointId, state } = checkpoint;
  try {
    const { values, tasks } = await new DocumentReader(db, threadId).read<CheckpointState>(state);
    return { checkpoint, values, tasks };
  } catch (error) {
    if (error instanceof CheckpointDamaged && !(await findCheckpoint(db, threadId, checkpointId))) return undefined;
    throw error;
  }
}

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
