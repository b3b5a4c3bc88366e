import { isTransient, type Queryable } from "../../platform/db/database.js";
import { type DocumentNode, DocumentReader } from "../../platform/db/documents.js";
import { fromBytes } from "../../platform/db/lossless.js";
import { CheckpointDamaged } from "../../platform/errors.js";
import { retry } from "../../platform/lifecycle/retry.js";
import { isRunLifecycle, type LoggedEvent, type RunEvent } from "./event.js";

/** A reader holds one batch at most, however slowly it takes it. */
export const BATCH_EVENTS = 200;
export const BATCH_BYTES: number = 512 * 1024;
/** How long a reader waits for a database that is restarting. */
export const READER_PATIENCE_MS = 60_000;

export interface EventRow {
  seq: number;
  run_id: string;
  attempt: number;
  channel: string;
  body: Uint8Array;
  created_at: Date;
}

/** Clients find a run's id in the ids of its own lifecycle events, in this form. */
export function runEventId(runId: string, suffix: number | string): string {
  return `synth:${runId}:${suffix}`;
}

/** Reads one thread's stored events for one reader, and outlasts a restart of the database. */
export class EventReader {
  readonly #documents: DocumentReader;

  constructor(
    private readonly db: Queryable,
    private readonly threadId: string,
    private readonly signal?: AbortSignal,
  ) {
    this.#documents = new DocumentReader(db, threadId);
  }

  query<Row>(text: string, values: readonly unknown[]): Promise<Row[]> {
    return this.#patiently(() => this.db.query<Row>(text, values));
  }

  /** `undefined` if the event has been pruned or deleted since its row was read. */
  async decode(row: EventRow): Promise<LoggedEvent | undefined> {
    try {
      return await this.#decode(row);
    } catch (error) {
      if (!(error instanceof CheckpointDamaged)) throw error;
      const sql = "SELECT FROM tidemark.events WHERE thread_id = $1 AND run_id = $2 AND seq = $3";
      if ((await this.query(sql, [this.threadId, row.run_id, row.seq])).length > 0) throw error;
      return undefined;
    }
  }

  async #decode({ seq, run_id: runId, attempt, channel, body, created_at: createdAt }: EventRow): Promise<LoggedEvent> {
    const { document, ...stored } = fromBytes<RunEvent & { document?: DocumentNode }>(body);
    const event = { ...stored, channel };
    if (document !== undefined) event.data = await this.#patiently(() => this.#documents.read(document));
    const eventId = isRunLifecycle(event) ? runEventId(runId, seq) : `${runId}:${seq}`;
    return { ...event, seq, eventId, runId, attempt, createdAt };
  }

  #patiently<T>(read: () => Promise<T>): Promise<T> {
    return retry(read, { when: isTransient, forMs: READER_PATIENCE_MS, signal: this.signal });
  }
}
