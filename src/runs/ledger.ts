import { deleteRunGraphRows } from "../checkpoints/graph/upkeep.js";
import { applyRetention, deleteRunCheckpoints, releaseLeases } from "../checkpoints/retention.js";
import { findOrigin } from "../checkpoints/rows.js";
import type { Database, Transaction } from "../db/database.js";
import { toBytes } from "../db/lossless.js";
import type { Signals } from "../db/signals.js";
import { type Appender, appendEvents, type EncodedEvent, type EventLimits, encodeEvent } from "../events/append.js";
import { type RunError, type RunLifecycle, threadTopic } from "../events/event.js";
import { setHead } from "../threads/head.js";
import type { LockedThread } from "../threads/lock.js";
import type { Executor } from "./executor.js";
import type { Queue } from "./queue.js";
import { type Run, UNFINISHED } from "./rows.js";

/** Published when a job is ready. */
export const WORK_TOPIC = "work";
/** Published when an attempt somewhere should stop. */
export const FENCE_TOPIC = "fences";

export type Ending =
  | { status: "success"; paused: boolean }
  | { status: "interrupted" }
  | {
      status: "error" | "timeout";
      error: RunError /** Why the run was refused before it changed anything. */;
      refusal?: object;
    };

/** Called in the transaction that ends a run, with the run as it was before. It must be quick. */
export type EndListener = (tx: Transaction, run: Run, ending: Ending) => Promise<void>;

export interface LedgerOptions {
  db: Database;
  signals: Signals;
  queue: Queue;
  executors: ReadonlyMap<string, Executor>;
  eventLimits: EventLimits;
  /** Told of packs that may have lost their last use. */
  onPacksReleased(packIds: number[]): void;
}

function lastEvent(ending: Ending): RunLifecycle {
  const { status } = ending;
  if ("error" in ending)
    return { event: "failed", status, error: ending.error.message, error_name: ending.error.error, ...ending.refusal };
  return { event: status === "success" && !ending.paused ? "completed" : "interrupted", status };
}

/** The changes of state that runs go through. Each takes a locked thread, and leaves it with the job that it needs. */
export class Ledger {
  readonly db: Database;
  readonly signals: Signals;
  readonly queue: Queue;
  readonly executors: ReadonlyMap<string, Executor>;
  readonly eventLimits: EventLimits;
  readonly #endListeners: EndListener[] = [];

  constructor(private readonly options: LedgerOptions) {
    ({ db: this.db, signals: this.signals, queue: this.queue, executors: this.executors } = options);
    this.eventLimits = options.eventLimits;
  }

  /** Every replica must add the same listeners, since any of them may end a run. */
  onEnd(listener: EndListener): void {
    this.#endListeners.push(listener);
  }

  async append(tx: Transaction, appender: Appender, events: EncodedEvent[]): Promise<number> {
    tx.afterCommit(() => this.signals.publish(threadTopic(appender.threadId)));
    return appendEvents(tx, appender, events, this.eventLimits);
  }

  /**
   * Lifts the fence and replaces the thread's job with one for its next run. With no run left, the thread gets the
   * status `atRest`, or the one that its head calls for.
   */
  async schedule(tx: Transaction, thread: LockedThread, atRest?: "error"): Promise<void> {
    const [next] = await tx.query<{ not_before: Date }>(
      `SELECT not_before FROM tidemark.runs WHERE thread_id = $1 AND ${UNFINISHED} ORDER BY position LIMIT 1`,
      [thread.threadId],
    );
    if (thread.jobId) await this.queue.remove(tx, thread.jobId);
    const jobId = next ? await this.queue.add(tx, thread.threadId, next.not_before) : null;
    await tx.query(
      `UPDATE tidemark.threads SET job_id = $2, updated_at = now(),
         active_run = NULL, active_attempt = NULL, active_write = NULL, active_replica = NULL,
         status = coalesce($3, (SELECT 'interrupted' FROM tidemark.checkpoints
                                WHERE thread_id = $1 AND checkpoint_id = head_id AND kind = 'paused'), 'idle')
       WHERE thread_id = $1`,
      [thread.threadId, jobId, next ? "busy" : (atRest ?? null)],
    );
    Object.assign(thread, { jobId, activeRun: null, activeAttempt: null, activeWrite: null, activeReplica: null });
    if (next) tx.afterCommit(() => this.signals.publish(WORK_TOPIC));
  }

  /** Takes the run from its attempt and queues it again. With `lostBecause`, that counts towards the run's limit. */
  async release(tx: Transaction, thread: LockedThread, lostBecause?: string): Promise<void> {
    if (lostBecause && thread.activeRun) await this.countLoss(tx, thread.activeRun, lostBecause);
    await this.schedule(tx, thread);
  }

  async countLoss(tx: Transaction, runId: string, message: string): Promise<void> {
    await tx.query("UPDATE tidemark.runs SET lost_attempts = lost_attempts + 1, error = $2 WHERE run_id = $1", [
      runId,
      toBytes({ error: "AttemptLost", message } satisfies RunError),
    ]);
  }

  /** Ends a run, once: its status, its last event and what becomes of its checkpoints commit together. */
  async end(tx: Transaction, thread: LockedThread, run: Run, ending: Ending): Promise<void> {
    const { threadId } = thread;
    const event = encodeEvent({ channel: "lifecycle", data: lastEvent(ending) });
    await this.append(tx, { threadId, runId: run.run_id, attempt: run.attempt }, [event]);
    const rollback = run.cancel_action === "rollback";
    const released = rollback ? await this.#erase(tx, run) : await this.#record(tx, run, ending);
    if (run.attempt > 0) released.push(...(await releaseLeases(tx, run.run_id)));
    tx.afterCommit(() => this.options.onPacksReleased(released));
    for (const listener of this.#endListeners) await listener(tx, run, ending);
    if (thread.activeRun === null || thread.activeRun === run.run_id) {
      await this.schedule(tx, thread, "error" in ending && !ending.refusal && !rollback ? "error" : undefined);
    }
  }

  async #record(tx: Transaction, run: Run, ending: Ending): Promise<number[]> {
    await tx.query(
      "UPDATE tidemark.runs SET status = $2, error = $3, ended_at = now(), updated_at = now() WHERE run_id = $1",
      [run.run_id, ending.status, "error" in ending ? toBytes(ending.error) : null],
    );
    if (run.checkpoint_id === null) return [];
    if (ending.status !== "success") {
      await tx.query("UPDATE tidemark.checkpoints SET kind = 'partial' WHERE thread_id = $1 AND checkpoint_id = $2", [
        run.thread_id,
        run.checkpoint_id,
      ]);
    }
    // A replica that does not know the agent does not know what to keep either.
    const { turns = null, steps = true } = this.executors.get(run.graph_id)?.retention ?? {};
    const released = steps ? [] : await deleteRunCheckpoints(tx, run.thread_id, run.run_id, "steps");
    return turns === null
      ? released
      : [...released, ...(await applyRetention(tx, run.thread_id, turns, run.start_from))];
  }

  /** Returns the thread to where it was before the run. */
  async #erase(tx: Transaction, { run_id, thread_id, attempt, previous_head_id }: Run): Promise<number[]> {
    await tx.query(
      `WITH run AS (DELETE FROM tidemark.runs WHERE run_id = $2 RETURNING first_seq)
       DELETE FROM tidemark.events WHERE thread_id = $1 AND run_id = $2 AND seq >= (SELECT first_seq FROM run)`,
      [thread_id, run_id],
    );
    if (attempt === 0) return [];
    const released = await deleteRunCheckpoints(tx, thread_id, run_id, "all");
    await deleteRunGraphRows(tx, thread_id, run_id);
    // An origin that had to stay is the earliest state that the thread can have.
    const headId = previous_head_id ?? (await findOrigin(tx, thread_id))?.checkpointId ?? null;
    await setHead(tx, thread_id, headId);
    return released;
  }
}
