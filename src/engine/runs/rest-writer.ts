import type { Database } from "../../platform/db/database.js";
import { DocumentReader, DocumentWriter, dropStoredParts } from "../../platform/db/documents.js";
import { TidemarkError } from "../../platform/errors.js";
import { NO_RUN } from "../../storage/checkpoints/rows.js";
import { lockThread } from "../threads/lock.js";
import { Batch } from "./batch.js";
import type { Addition, Committer } from "./change.js";

export function threadBusy(threadId: string): TidemarkError {
  const message = `Thread ${threadId} has an unfinished run, or has just changed. Wait or cancel, and then try again.`;
  return new TidemarkError("ThreadBusy", "conflict", message);
}

/** Commits outside any run. It writes only `now`, and only to a thread that nothing else has changed. */
export class RestWriter implements Committer {
  readonly #encoder = new DocumentWriter();
  #batch = new Batch();

  constructor(
    private readonly db: Database,
    private readonly thread: { threadId: string; headId: string | null; format: string },
    readonly documents: DocumentReader = new DocumentReader(db, thread.threadId, { keepAll: true }),
  ) {}

  encode(document: unknown): string {
    return this.#encoder.encode(document, this.#batch.parts);
  }

  async commit({ when, rows = [], states = [] }: Addition): Promise<void> {
    const batch = this.#batch;
    for (const { kind, row } of rows) batch.addRow(kind, row);
    for (const state of states) {
      batch.addCheckpoint(batch.encode(this.#encoder, state, { kind: state.tasks.length > 0 ? "paused" : "turn" }));
    }
    if (when !== "now" || !batch.hasState) return;
    this.#batch = new Batch();
    const { threadId, headId, format } = this.thread;
    const after = await this.db.transaction(async (tx) => {
      // Pruning leaves the head as it is, so only the lock keeps it from taking a part that was found to be there.
      await lockThread(tx, threadId);
      await dropStoredParts(tx, threadId, batch.parts);
      return batch.store(tx, { threadId, runId: NO_RUN, attempt: 0, format }, { headId });
    });
    if (!after) throw threadBusy(threadId);
    this.thread.headId = after.headId;
  }
}
