import { type Checkpoint, type CheckpointState, findCheckpoint, listCheckpoints } from "../checkpoints/rows.js";
import type { Queryable } from "../db/database.js";
import { DocumentReader } from "../db/documents.js";
import { requireCheckpoint, type Thread } from "./threads.js";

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
    if (checkpoint) return this.#read(checkpoint);
    if (head_id === null) return { checkpoint, values: {}, tasks: [] };
    // That was a step, and its run has ended since the thread was read.
    const sql = "SELECT thread_id, head_id FROM tidemark.threads WHERE thread_id = $1";
    const [current] = await this.db.query<typeof thread>(sql, [thread_id]);
    return this.head(current && current.head_id !== head_id ? current : { thread_id, head_id: null });
  }

  async at({ thread_id }: Pick<Thread, "thread_id">, checkpointId: string): Promise<ThreadState> {
    return this.#read(await requireCheckpoint(this.db, thread_id, checkpointId));
  }

  /** Newest first. */
  async checkpoints({ thread_id }: Thread, page: { limit: number; before?: string }): Promise<Checkpoint[]> {
    const before = page.before && (await requireCheckpoint(this.db, thread_id, page.before)).checkpointId;
    return listCheckpoints(this.db, thread_id, { ...page, before });
  }

  async #read(checkpoint: Checkpoint): Promise<ThreadState> {
    const documents = new DocumentReader(this.db, checkpoint.threadId);
    const { values, tasks } = await documents.read<CheckpointState>(checkpoint.state);
    return { checkpoint, values, tasks };
  }
}
