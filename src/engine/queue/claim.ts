import { type Database, prepared, type Queryable, type Transaction } from "../../platform/db/database.js";
import { fromSearchable } from "../../platform/db/lossless.js";
import type { Signals } from "../../platform/db/signals.js";
import type { JsonObject } from "../../platform/json.js";
import { encodeEvent } from "../events/append.js";
import { type RunLifecycle, threadTopic } from "../events/event.js";
import { NEXT_RUN, RUN_COLUMNS, type Run, type RunRow, selectRuns, toRun } from "../runs/rows.js";
import type { RunTransitions } from "../runs/transitions.js";
import { type LockedThread, lockThread } from "../threads/lock.js";
import { fence, setHead } from "../threads/status.js";
import { heldUntil } from "./pauses.js";
import { isDelivered, type Job, type Queue } from "./queue.js";
import { awaitedReport, recordSilence } from "./silent-attempts.js";

export interface Claimant {
  db: Database;
  signals: Signals;
  queue: Queue;
  transitions: RunTransitions;
  replicaId: string;
  maxAttempts: number;
}

export interface ClaimedRun extends Run {
  /** The assistant's metadata, and over it the thread's. */
  inherited: JsonObject;
  /** Seconds since it was due. */
  waited: number;
}

const ANNOUNCEMENT = encodeEvent({ channel: "lifecycle", data: { event: "running" } satisfies RunLifecycle });

const FENCE = fence({
  threadId: "$1",
  jobId: "$2",
  from: "next",
  runId: "id",
  attempt: "number",
  replicaId: "$4",
  onlyIf: `$6 OR (
    active_run IS NULL AND may_run AND (rewind_to IS NULL OR rewind_to = head_id) AND ${isDelivered("$2", "$3")})`,
});

/**
 * Unless `$6` says that the caller has seen to them, it does nothing when there is an attempt to take over from, or a
 * run to end, hold or rewind for. It reads the run before it has the thread's lock, but whatever changes a thread's next
 * run also changes the thread's job or its fence, and those are read again under the lock.
 */
const START = prepared(`
  WITH next AS (
    SELECT run_id AS id, attempt + 1 AS number, cancel_action IS NULL AND lost_attempts < $5
        AND NOT EXISTS (SELECT FROM tidemark.pauses WHERE agent IN ('', graph_id)) AS may_run,
      CASE attempt WHEN 0 THEN start_from END AS rewind_to
    FROM tidemark.runs WHERE ${NEXT_RUN}
  ), fence AS (
    ${FENCE}
    RETURNING id, number, last_seq AS seq, head_id, metadata AS thread_metadata
  ), announcement AS (
    INSERT INTO tidemark.events (thread_id, seq, run_id, attempt, channel, body)
    SELECT $1, seq, id, number, '${ANNOUNCEMENT.channel}', $7 FROM fence
  )
  UPDATE tidemark.runs SET status = 'running', attempt = number, updated_at = now(),
    started_at = coalesce(started_at, now()),
    previous_head_id = CASE attempt WHEN 0 THEN head_id ELSE previous_head_id END,
    first_seq = coalesce(first_seq, seq), last_seq = seq,
    event_count = event_count + 1, event_bytes = event_bytes + octet_length($7::bytea)
  FROM fence WHERE run_id = id RETURNING ${RUN_COLUMNS}, extract(epoch FROM now() - not_before)::float8 AS waited,
    coalesce((SELECT metadata FROM tidemark.assistants WHERE assistant_id = runs.assistant_id), '{}')
      || thread_metadata AS inherited`);

async function start(db: Queryable, job: Job, claimant: Claimant, checked: boolean): Promise<ClaimedRun | undefined> {
  const [row] = await db.query<RunRow & Pick<ClaimedRun, "inherited" | "waited">>(START, [
    job.threadId,
    job.id,
    job.retryCount,
    claimant.replicaId,
    claimant.maxAttempts,
    checked,
    Buffer.from(ANNOUNCEMENT.body),
  ]);
  return row && { ...toRun(row), waited: row.waited, inherited: fromSearchable(row.inherited) };
}

/** Counts the attempt that is being taken over. A replica knows whether it lost its own to an outage. */
async function countLoss(
  tx: Transaction,
  thread: LockedThread,
  { replicaId, transitions }: Claimant,
  afterOutage: boolean,
): Promise<void> {
  const own = thread.activeReplica === replicaId;
  if (!thread.activeRun || (own && afterOutage)) return;
  await transitions.countLoss(tx, thread.activeRun, "Its worker stopped answering.");
  if (!own) await recordSilence(tx, thread);
}

async function checkAndStart(
  tx: Transaction,
  job: Job,
  claimant: Claimant,
  afterOutage: boolean,
): Promise<ClaimedRun | undefined> {
  const { queue, transitions } = claimant;
  const thread = await lockThread(tx, job.threadId);
  if (thread?.jobId !== job.id) return void (await queue.remove(tx, job.id));
  // This worker may have stalled since it fetched the job, and the job gone to another.
  if (!(await queue.renew([job], tx)).has(job.id)) return undefined;
  await countLoss(tx, thread, claimant, afterOutage);

  const [run] = await selectRuns(tx, NEXT_RUN, [job.threadId]);
  if (!run) return void (await transitions.schedule(tx, thread));
  if (run.cancel_action) return void (await transitions.end(tx, thread, run, { status: "interrupted" }));
  if (run.lost_attempts >= claimant.maxAttempts) {
    const again = await awaitedReport(tx, run.run_id);
    if (again) return void (await transitions.schedule(tx, thread, undefined, again));
    const message =
      `The run was cut off ${run.lost_attempts} times, which is the limit (worker.maxAttempts). ` +
      `It may be what kills its worker. The last time: ${run.error?.message}`;
    return void (await transitions.end(tx, thread, run, {
      status: "error",
      error: { error: "TooManyAttempts", message },
    }));
  }
  const held = await heldUntil(tx, run.graph_id);
  if (held) return void (await transitions.schedule(tx, thread, undefined, held));
  const claimed = await start(tx, job, claimant, true);
  // A rewind holds from here on, even if the run then stores no step.
  if (run.attempt === 0 && run.start_from) await setHead(tx, job.threadId, run.start_from);
  return claimed;
}

/** Starts an attempt at the thread's next run, and fences off any earlier one. */
export async function claim(job: Job, claimant: Claimant, afterOutage: boolean): Promise<ClaimedRun | undefined> {
  const { db, signals } = claimant;
  const run =
    (await start(db, job, claimant, false)) ??
    (await db.transaction((tx) => checkAndStart(tx, job, claimant, afterOutage)));
  if (run) signals.publish(threadTopic(job.threadId));
  return run;
}
