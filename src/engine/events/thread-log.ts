import type { Queryable } from "../../platform/db/database.js";
import { toSearchable } from "../../platform/db/lossless.js";
import { sharingReads } from "../../platform/db/shared-reads.js";
import type { JsonObject } from "../../platform/json.js";
import { isRunLifecycle, type LoggedEvent } from "./event.js";
import { BATCH_BYTES, BATCH_EVENTS, EventReader, type EventRow } from "./stored.js";
import type { ThreadWatcher } from "./watcher.js";

/** A thread as a caller names it. One that does not exist yet, or is another owner's, has no events. */
export interface ThreadRef {
  owner: string;
  threadId: string;
  /** What its metadata must contain. While it does not, `follow` finds no thread. */
  filter?: JsonObject;
}

export interface LoggedRun {
  runId: string;
  /** Rises through a thread's runs. */
  position: number;
  agent: string;
}

export type ThreadEntry =
  | { type: "event"; run: LoggedRun; event: LoggedEvent }
  /** The run's events after the cursor, up to and including `through`, are no longer kept. */
  | { type: "gap"; run: LoggedRun; through: number; at: Date }
  /** The run in progress was rolled back, or its thread deleted. Its events went with it. */
  | { type: "erased"; run: LoggedRun }
  /** The thread was deleted. One that is made with its id numbers its events from 1 again. */
  | { type: "deleted" }
  /** The reader has all that there is for now. */
  | { type: "current"; headId: string | null; busy: boolean };

interface FollowThreadOptions {
  after: number;
  /** The channels to read, beside `lifecycle`. */
  channels: readonly string[];
  signal: AbortSignal;
}

interface RunRef {
  thread_id: string;
  run_id: string;
}

type Row = { born: Date; last_seq: number; head_id: string | null; busy: boolean; erased: boolean } & (
  | (EventRow & { wanted: boolean; position: number; graph_id: string; evicted_through: number })
  | { seq: null }
);

/** The newest event always comes, without its body if it is not wanted, so that no eviction goes unnoticed. */
const NEXT_BATCH = `
  SELECT threads.created_at AS born, threads.last_seq, head_id, job_id IS NOT NULL AS busy, batch.*,
    $5::uuid IS NOT NULL AND NOT EXISTS (SELECT FROM tidemark.runs WHERE run_id = $5) AS erased
  FROM tidemark.threads LEFT JOIN LATERAL (
    SELECT page.*, position, graph_id, evicted_through FROM (
      SELECT seq, run_id, attempt, channel, created_at, channel = ANY($4::text[]) AS wanted,
        CASE WHEN channel = ANY($4::text[]) THEN body END AS body,
        sum(octet_length(body)) OVER (ORDER BY seq ROWS UNBOUNDED PRECEDING) - octet_length(body) AS bytes_before
      FROM tidemark.events
      WHERE thread_id = $1 AND seq > $3 AND (channel = ANY($4::text[]) OR seq = threads.last_seq)
      ORDER BY seq LIMIT ${BATCH_EVENTS}
    ) AS page JOIN tidemark.runs USING (run_id) WHERE bytes_before < ${BATCH_BYTES}
  ) AS batch ON true
  WHERE thread_id = $1 AND owner = $2 AND ($6::text IS NULL OR metadata @> $6::text::jsonb) ORDER BY seq`;

/** Reads a thread's log across its runs, from any replica. */
export class ThreadLog {
  readonly #db: Queryable;

  constructor(
    db: Queryable,
    private readonly watcher: ThreadWatcher,
  ) {
    this.#db = sharingReads(db);
  }

  /** Yields the thread's committed events in order, and waits for more until the signal aborts. */
  async *follow({ owner, threadId, filter }: ThreadRef, options: FollowThreadOptions): AsyncGenerator<ThreadEntry> {
    const { signal } = options;
    const channels = [...new Set(["lifecycle", ...options.channels])].sort();
    const reader = new EventReader(this.#db, threadId, signal);
    const watch = this.watcher.watch(threadId);
    const required = filter ? toSearchable(filter) : null;
    let open: LoggedRun | undefined;
    let born: number | undefined;
    try {
      batches: for (let cursor = options.after; !signal.aborted; ) {
        const rows: Row[] = await reader.query(NEXT_BATCH, [
          threadId,
          owner,
          cursor,
          channels,
          open?.runId ?? null,
          required,
        ]);
        const [thread] = rows;
        const deleted = born !== undefined && born !== thread?.born.getTime();
        born = thread?.born.getTime();
        if (open && (deleted || thread?.erased)) {
          yield { type: "erased", run: open };
          open = undefined;
        }
        if (deleted) {
          cursor = 0;
          yield { type: "deleted" };
          continue;
        }
        for (const row of rows) {
          if (row.seq === null) break;
          const event = row.wanted ? await reader.decode(row) : undefined;
          if (row.wanted && !event) continue batches;
          const run = { runId: row.run_id, position: row.position, agent: row.graph_id };
          if (row.evicted_through > cursor)
            yield { type: "gap", run, through: row.evicted_through, at: row.created_at };
          cursor = row.seq;
          if (row.attempt > 0) open = run;
          if (!event) continue;
          if (isRunLifecycle(event) && event.data.status && open?.runId === run.runId) open = undefined;
          yield { type: "event", run, event };
        }
        if (thread && thread.seq !== null && cursor < thread.last_seq) continue;
        if (thread) yield { type: "current", headId: thread.head_id, busy: thread.busy };
        await watch.changed(signal);
      }
    } finally {
      watch.close();
    }
  }

  /** The thread's highest `seq`, and the one before the first of the run that is in progress at `seq`. */
  async bounds({ owner, threadId }: ThreadRef, seq?: number): Promise<{ last: number; runStart: number }> {
    const [row] = await this.#db.query<{ last: number; start: number | null }>(
      `SELECT last_seq AS last, (
         SELECT first_seq - 1 FROM tidemark.runs
         WHERE thread_id = $1 AND attempt > 0 AND first_seq <= coalesce($3, threads.last_seq)
           AND (last_seq > coalesce($3, threads.last_seq) OR ended_at IS NULL)
         ORDER BY position DESC LIMIT 1
       ) AS start FROM tidemark.threads WHERE thread_id = $1 AND owner = $2`,
      [threadId, owner, seq ?? null],
    );
    const last = row?.last ?? 0;
    return { last, runStart: row?.start ?? seq ?? last };
  }

  /** Yields what a run has logged so far on one channel. */
  async *read({ thread_id, run_id }: RunRef, channel: string): AsyncGenerator<LoggedEvent> {
    const reader = new EventReader(this.#db, thread_id);
    for (let cursor = 0; ; ) {
      const rows = await reader.query<EventRow>(
        `SELECT seq, run_id, events.attempt, channel, body, events.created_at
         FROM tidemark.runs JOIN tidemark.events USING (thread_id, run_id)
         WHERE thread_id = $1 AND run_id = $2 AND channel = $3 AND seq > $4 AND seq BETWEEN first_seq AND last_seq
         ORDER BY seq LIMIT ${BATCH_EVENTS}`,
        [thread_id, run_id, channel, cursor],
      );
      for (const row of rows) {
        const event = await reader.decode(row);
        if (event) yield event;
      }
      if (rows.length < BATCH_EVENTS) return;
      cursor = (rows.at(-1) as EventRow).seq;
    }
  }

  /** Where in its log a run reached a checkpoint. `undefined` if that is not one of the run's. */
  async checkpointSeq(run: RunRef, checkpointId: string): Promise<number | undefined> {
    // A graph's steps are stored while it goes on, so its own event is more exact than the row.
    for await (const { seq, data } of this.read(run, "checkpoints")) {
      if ((data as { id: string }).id === checkpointId.toLowerCase()) return seq;
    }
    const [row] = await this.#db.query<{ event_seq: number }>(
      "SELECT event_seq FROM tidemark.checkpoints WHERE checkpoint_id = $3 AND thread_id = $1 AND run_id = $2",
      [run.thread_id, run.run_id, checkpointId],
    );
    return row?.event_seq;
  }
}
