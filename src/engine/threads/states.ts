import type { Queryable } from "../../platform/db/database.js";
import { DocumentReader } from "../../platform/db/documents.js";
import { CheckpointDamaged } from "../../platform/errors.js";
import {
  type Checkpoint,
  type CheckpointState,
  findCheckpoint,
  listCheckpoints,
} from "../../storage/checkpoints/rows.js";
import { threadNotFound } from "./lock.js";
import { checkpointNotFound, refreshThread, requireCheckpoint, type Thread, unlessDeleted } from "./threads.js";

export interface ThreadState extends Omit<CheckpointState, "native"> {
  /** Absent until the thread's first checkpoint. */
  checkpoint: Checkpoint | undefined;
}

/** Reads the state of a thread that the caller has already been allowed to see. */
export class ThreadStates {
  constructor(private readonly db: Queryable) {}

  async head(thread: Pick<Thread, "thread_id" | "head_id">): Promise<ThreadState> {
    const { thread_id, head_id } = thread;
    const checkpoint = await findCheckpoint(this.db, thread_id, head_id);
    const state = checkpoint && (await this.of(checkpoint));
    if (state) return state;
    if (head_id === null) return { checkpoint, values: {}, tasks: [] };
    // Since the thread was read, that step's run has ended, or the checkpoint has been deleted.
    const sql = "SELECT thread_id, head_id FROM tidemark.threads WHERE thread_id = $1";
    const [current] = await this.db.query<typeof thread>(sql, [thread_id]);
    if (!current) throw threadNotFound(thread_id);
    return this.head(current.head_id !== head_id ? current : { thread_id, head_id: null });
  }

  async at({ thread_id }: Pick<Thread, "thread_id">, checkpointId: string): Promise<ThreadState> {
    const state = await this.of(await requireCheckpoint(this.db, thread_id, checkpointId));
    if (!state) throw checkpointNotFound(thread_id, checkpointId);
    return state;
  }

  /** Newest first. */
  async checkpoints(thread: Thread, page: { limit: number; before?: string }): Promise<Checkpoint[]> {
    const { thread_id } = thread;
    const before = page.before && (await requireCheckpoint(this.db, thread_id, page.before)).checkpointId;
    return unlessDeleted(listCheckpoints(this.db, thread_id, { ...page, before }), () =>
      refreshThread(this.db, thread),
    );
  }

  /** `undefined` if the checkpoint has been deleted since its row was read. */
  async of(checkpoint: Checkpoint): Promise<ThreadState | undefined> {
    const { threadId, checkpointId, state } = checkpoint;
    try {
      const { values, tasks } = await new DocumentReader(this.db, threadId).read<CheckpointState>(state);
      return { checkpoint, values, tasks };
    } catch (error) {
      if (error instanceof CheckpointDamaged && !(await findCheckpoint(this.db, threadId, checkpointId)))
        return undefined;
      throw error;
    }
  }
}
