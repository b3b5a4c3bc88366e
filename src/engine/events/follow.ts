import type { Queryable } from "../../platform/db/database.js";
import type { LoggedEvent } from "./event.js";
import { BATCH_BYTES, BATCH_EVENTS, EventReader, type EventRow } from "./stored.js";
import type { ThreadWatcher } from "./watcher.js";

export { READER_PATIENCE_MS } from "./stored.js";

export type LogEntry =
  | { type: "event"; event: LoggedEvent }
  /** The events after the cursor, up to and including `through`, are no longer kept. */
  | { type: "gap"; through: number }
  /** The run was rolled back or its thread deleted. */
  | { type: "deleted" };

interface FollowOptions {
  threadId: string;
  runId: string;
  /** The last `seq` that the reader has. */
  after: number;
  /** The channels to read, beside `lifecycle`. */
  channels: readonly string[];
  signal: AbortSignal;
}

type Row = { ended: boolean; evicted_through: number; last_seq: number | null } & (EventRow | { seq: null });

/** The run and its events come from one snapshot, so an eviction or the run's end cannot fall between them. */
const NEXT_BATCH = `
  SELECT status NOT IN ('pending', 'running') AS ended, evicted_through, last_seq, batch.*
  FROM tidemark.runs LEFT JOIN LATERAL (
    SELECT * FROM (
      SELECT seq, run_id, attempt, channel, body, created_at,
        sum(octet_length(body)) OVER (ORDER BY seq ROWS UNBOUNDED PRECEDING) - octet_length(body) AS bytes_before
      FROM tidemark.events
      WHERE thread_id = runs.thread_id AND run_id = runs.run_id AND seq > $2 AND seq BETWEEN first_seq AND last_seq
        AND channel = ANY($3::text[])
      ORDER BY seq LIMIT ${BATCH_EVENTS}
    ) AS page WHERE bytes_before < ${BATCH_BYTES}
  ) AS batch ON true
  WHERE runs.run_id = $1 ORDER BY seq`;

/** Yields a run's committed events in order, waits for more, and returns once the run has ended. */
export async function* followRun(
  db: Queryable,
  watcher: ThreadWatcher,
  { threadId, runId, after, channels, signal }: FollowOptions,
): AsyncGenerator<LogEntry> {
  const reader = new EventReader(db, threadId, signal);
  const watch = watcher.watch(threadId);
  try {
    batches: for (let cursor = after; !signal.aborted; ) {
      const rows = await reader.query<Row>(NEXT_BATCH, [runId, cursor, ["lifecycle", ...channels]]);
      const run = rows[0];
      if (!run) return yield { type: "deleted" };
      if (run.evicted_through > cursor) {
        cursor = run.evicted_through;
        yield { type: "gap", through: cursor };
      }
      for (const row of rows) {
        if (row.seq === null) break;
        const event = await reader.decode(row);
        if (!event) continue batches;
        cursor = row.seq;
        yield { type: "event", event };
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
