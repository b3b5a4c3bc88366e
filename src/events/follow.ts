import { isTransient, type Queryable } from "../db/database.js";
import { type DocumentNode, DocumentReader } from "../db/documents.js";
import { fromBytes } from "../db/lossless.js";
import { retry } from "../lifecycle/retry.js";
import { isRunLifecycle, type LoggedEvent, type RunEvent } from "./event.js";
import type { ThreadWatcher } from "./watcher.js";

export type LogEntry =
  | { type: "event"; event: LoggedEvent }
  /** The events after the cursor, up to and including `through`, are no longer kept. */
  | { type: "gap"; through: number }
  /** The run was rolled back or its thread deleted. */
  | { type: "deleted" };

export interface FollowOptions {
  threadId: string;
  runId: string;
  /** The last `seq` that the reader has. */
  after: number;
  /** The channels to read, beside `lifecycle`. */
  channels: readonly string[];
  signal: AbortSignal;
}

/** A reader holds one batch at most, however slowly it takes it. */
const BATCH_EVENTS = 200;
const BATCH_BYTES = 512 * 1024;
/** How long a reader waits for a database that is restarting. */
export const READER_PATIENCE_MS = 60_000;

interface Row {
  ended: boolean;
  evicted_through: number;
  last_seq: number | null;
  seq: number | null;
  attempt: number;
  channel: string;
  body: Uint8Array;
  created_at: Date;
}

/** The run and its events come from one snapshot, so an eviction or the run's end cannot fall between them. */
const NEXT_BATCH = `
  SELECT status NOT IN ('pending', 'running') AS ended, evicted_through, last_seq, batch.*
  FROM tidemark.runs LEFT JOIN LATERAL (
    SELECT * FROM (
      SELECT seq, attempt, channel, body, created_at,
        sum(octet_length(body)) OVER (ORDER BY seq ROWS UNBOUNDED PRECEDING) - octet_length(body) AS bytes_before
      FROM tidemark.events
      WHERE thread_id = runs.thread_id AND run_id = runs.run_id AND seq > $2 AND seq BETWEEN first_seq AND last_seq
        AND channel = ANY($3::text[])
      ORDER BY seq LIMIT ${BATCH_EVENTS}
    ) AS page WHERE bytes_before < ${BATCH_BYTES}
  ) AS batch ON true
  WHERE run_id = $1 ORDER BY seq`;

/** Yields a run's committed events in order, waits for more, and returns once the run has ended. */
export async function* followRun(
  db: Queryable,
  watcher: ThreadWatcher,
  { threadId, runId, after, channels, signal }: FollowOptions,
): AsyncGenerator<LogEntry> {
  const documents = new DocumentReader(db, threadId);
  const patiently = <T>(read: () => Promise<T>): Promise<T> =>
    retry(read, { when: isTransient, forMs: READER_PATIENCE_MS, signal });
  const watch = watcher.watch(threadId);
  try {
    for (let cursor = after; !signal.aborted; ) {
      const rows = await patiently(() => db.query<Row>(NEXT_BATCH, [runId, cursor, ["lifecycle", ...channels]]));
      const run = rows[0];
      if (!run) return yield { type: "deleted" };
      if (run.evicted_through > cursor) {
        cursor = run.evicted_through;
        yield { type: "gap", through: cursor };
      }
      for (const { seq, attempt, channel, body, created_at: createdAt } of rows) {
        if (seq === null) break;
        const { document, ...stored } = fromBytes<RunEvent & { document?: DocumentNode }>(body);
        const event = { ...stored, channel };
        if (document !== undefined) event.data = await patiently(() => documents.read(document));
        // Clients find a run's id in the ids of its own lifecycle events, in this form.
        const eventId = `${isRunLifecycle(event) ? "synth:" : ""}${runId}:${seq}`;
        cursor = seq;
        yield { type: "event", event: { ...event, seq, eventId, runId, attempt, createdAt } };
      }
      if (run.seq !== null && cursor < (run.last_seq ?? 0)) continue;
      if (run.ended) return;
      cursor = Math.max(cursor, run.last_seq ?? 0);
      await watch.changed(signal);
    }
  } finally {
    watch.close();
  }
}
