import { only, type Queryable } from "../db/database.js";
import type { DocumentWriter, NewParts } from "../db/documents.js";
import { TidemarkError } from "../errors.js";
import type { RunEvent } from "./event.js";

export interface EncodedEvent {
  channel: string;
  body: string;
}

/** How much of one run's events is kept. The oldest go first. */
export interface EventLimits {
  maxCount: number;
  maxBytes: number;
}

/** These repeat the thread's state, so they share its parts. */
const SHARED_CHANNELS = new Set(["values", "updates", "tasks", "debug"]);
const MAX_EVENT_CHARACTERS = 32 * 1024 * 1024;

export function encodeEvent(
  { channel, data, ...where }: RunEvent,
  shared?: { documents: DocumentWriter; parts: NewParts },
): EncodedEvent {
  const content =
    shared && SHARED_CHANNELS.has(channel)
      ? `"document":${shared.documents.encode(data, shared.parts)}`
      : `"data":${JSON.stringify(data) ?? "null"}`;
  if (content.length > MAX_EVENT_CHARACTERS) {
    throw new TidemarkError("EventTooLarge", "failed", `A ${channel} event is over the limit of 32 MiB of JSON.`);
  }
  const fields = JSON.stringify(where).slice(1, -1);
  return { channel, body: `{${fields}${fields && ","}${content}}` };
}

export interface Appender {
  threadId: string;
  runId: string;
  attempt: number;
}

interface Totals {
  last_seq: number;
  event_count: number;
  event_bytes: number;
}

/** Follows a `thread` that has taken the events' numbers. With no such row it stores nothing. */
const STORE_EVENTS = `added AS (
    INSERT INTO tidemark.events (thread_id, seq, run_id, attempt, channel, body)
    SELECT $1, before + n, $2, $3, channel, convert_to(body, 'UTF8')
    FROM thread, unnest($4::text[], $5::text[]) WITH ORDINALITY AS event (channel, body, n)
    RETURNING seq, octet_length(body) AS size
  )
  UPDATE tidemark.runs SET first_seq = coalesce(first_seq, low), last_seq = high,
    event_count = event_count + count, event_bytes = event_bytes + bytes
  FROM (SELECT min(seq) AS low, max(seq) AS high, count(*), sum(size) AS bytes FROM added) AS total
  WHERE run_id = $2 AND count > 0 RETURNING last_seq, event_count, event_bytes`;

function parameters({ threadId, runId, attempt }: Appender, events: EncodedEvent[]): unknown[] {
  return [threadId, runId, attempt, events.map((event) => event.channel), events.map((event) => event.body)];
}

/** One of an attempt's numbered writes, when it holds only events and their parts. */
export interface EventWrite {
  number: number;
  events: EncodedEvent[];
  parts: NewParts;
}

/**
 * Checks the fence and stores the write in one statement, where a transaction takes six round trips. Returns the last
 * `seq`, or stores nothing and returns `undefined` when the write is stale, is a repeat, or calls for an eviction.
 */
export async function appendAtOnce(
  db: Queryable,
  appender: Appender,
  { number, events, parts }: EventWrite,
  { maxCount, maxBytes }: EventLimits,
): Promise<number | undefined> {
  const bytes = events.reduce((sum, event) => sum + Buffer.byteLength(event.body), 0);
  const [run] = await db.query<Totals>(
    `WITH thread AS (
       UPDATE tidemark.threads SET last_seq = last_seq + cardinality($4::text[]), active_write = $6
       WHERE thread_id = $1 AND active_run = $2 AND active_attempt = $3 AND active_write < $6
         AND (SELECT event_count <= $7::bigint AND event_bytes <= $8 FROM tidemark.runs WHERE run_id = $2)
       RETURNING last_seq - cardinality($4::text[]) AS before
     ), parts AS (
       INSERT INTO tidemark.parts (thread_id, digest, body)
       SELECT $1, digest, convert_to(body, 'UTF8') FROM thread, unnest($9::text[], $10::text[]) AS part (digest, body)
       ON CONFLICT DO NOTHING
     ), ${STORE_EVENTS}`,
    [
      ...parameters(appender, events),
      ...[number, maxCount - events.length, maxBytes - bytes, [...parts.keys()], [...parts.values()]],
    ],
  );
  return run?.last_seq;
}

/** Numbers and stores events, and returns the last `seq`. The thread's lock makes commit order and `seq` order agree. */
export async function appendEvents(
  tx: Queryable,
  appender: Appender,
  events: EncodedEvent[],
  limits: EventLimits,
): Promise<number> {
  const run = only(
    await tx.query<Totals>(
      `WITH thread AS (
         UPDATE tidemark.threads SET last_seq = last_seq + cardinality($4::text[]) WHERE thread_id = $1
         RETURNING last_seq - cardinality($4::text[]) AS before
       ), ${STORE_EVENTS}`,
      parameters(appender, events),
    ),
  );
  if (run.event_count > limits.maxCount || run.event_bytes > limits.maxBytes) {
    // Going a tenth below the limit keeps the next append from doing this again.
    const excess = [
      run.event_count - Math.ceil(limits.maxCount * 0.9),
      run.event_bytes - Math.ceil(limits.maxBytes * 0.9),
    ];
    await evict(tx, appender.threadId, appender.runId, excess);
  }
  return run.last_seq;
}

/** Deletes the oldest events until both the excess count and the excess bytes are gone, but never the newest. */
async function evict(tx: Queryable, threadId: string, runId: string, excess: number[]): Promise<void> {
  await tx.query(
    `WITH oldest AS (
       SELECT seq, row_number() OVER (ORDER BY seq) AS count,
         sum(octet_length(body)) OVER (ORDER BY seq) - octet_length(body) AS bytes_before
       FROM tidemark.events JOIN tidemark.runs USING (thread_id, run_id)
       WHERE thread_id = $1 AND run_id = $2 AND seq >= first_seq AND seq < last_seq
     ), evicted AS (
       DELETE FROM tidemark.events
       WHERE thread_id = $1 AND seq IN (SELECT seq FROM oldest WHERE count <= $3 OR bytes_before < $4)
       RETURNING seq, octet_length(body) AS size
     )
     UPDATE tidemark.runs SET evicted_through = high, event_count = event_count - count, event_bytes = event_bytes - bytes
     FROM (SELECT max(seq) AS high, count(*), sum(size) AS bytes FROM evicted) AS total
     WHERE run_id = $2 AND count > 0`,
    [threadId, runId, ...excess],
  );
}
