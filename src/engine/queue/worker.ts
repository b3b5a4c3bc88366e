import { isTransient } from "../../platform/db/database.js";
import { messageOf } from "../../platform/errors.js";
import { reach } from "../../platform/lifecycle/fault-points.js";
import type { Log } from "../../platform/lifecycle/log.js";
import { Loop } from "../../platform/lifecycle/loop.js";
import { retry } from "../../platform/lifecycle/retry.js";
import type { RunAttempt } from "../runs/attempt.js";
import { Lease } from "../runs/lease.js";
import type { ObserveAttempt } from "../runs/observer.js";
import type { Run } from "../runs/rows.js";
import { FENCE_TOPIC, WORK_TOPIC } from "../runs/transitions.js";
import { lockThread } from "../threads/lock.js";
import { type Claimant, type ClaimedRun, claim } from "./claim.js";
import { Outages } from "./outages.js";
import { type Job, LEASE_SECONDS, MAX_FETCH } from "./queue.js";

export interface WorkerOptions extends Claimant {
  concurrency: number;
  drainSeconds: number;
  dataDir: string;
  /** While it has none, runs stay in the queue, where another replica may take them. */
  hasRoom(): boolean;
  /** Ends a run whose user has lost their access, and says whether it did. */
  endIfBarred(run: Run): Promise<boolean>;
  newAttempt(run: ClaimedRun, lease: Lease): RunAttempt;
  observe: ObserveAttempt;
  log: Log;
}

/** Nothing announces a delay that falls due or a job taken from a dead worker, so the queue is also polled. */
const POLL_MS = 250;
const HEARTBEAT_MS = 1000;
const RESCUE_MS = 30_000;

interface Slot {
  job: Job;
  attempt?: RunAttempt;
  lease: Lease;
  done?: Promise<void>;
}

/** Takes as many jobs as it has free slots, keeps their leases alive, and stops the attempts that should stop. */
export class Worker {
  readonly #slots = new Set<Slot>();
  readonly #dispatch: Loop;
  readonly #heartbeat: Loop;
  readonly #rescue: Loop;
  readonly #outages: Outages;
  #draining = false;
  /** Whether the queue may hold jobs that are due, for which there was no slot. */
  #backlog = false;

  constructor(private readonly options: WorkerOptions) {
    this.#dispatch = new Loop("dispatch", POLL_MS, options.log, () => this.#fill());
    this.#heartbeat = new Loop("heartbeat", HEARTBEAT_MS, options.log, () => this.#noticing(this.#beat()));
    this.#rescue = new Loop("rescue", RESCUE_MS, options.log, () => this.#rescueStranded());
    const worksOn = (threadId: string): boolean => [...this.#slots].some(({ job }) => job.threadId === threadId);
    this.#outages = new Outages({ ...options, worksOn });
  }

  async start(): Promise<void> {
    const { signals } = this.options;
    await this.#outages.start();
    signals.subscribe(WORK_TOPIC, () => this.#dispatch.wake());
    signals.subscribe(FENCE_TOPIC, () => this.#heartbeat.wake());
    for (const loop of [this.#dispatch, this.#heartbeat, this.#rescue]) loop.start();
  }

  /** Takes no more work, and hands each run over after its current step, or at the deadline, or when `hurry` aborts. */
  async stop(hurry?: AbortSignal): Promise<void> {
    this.#draining = true;
    for (const { attempt } of this.#slots) attempt?.drain();
    await Promise.all([this.#dispatch.stop(), this.#rescue.stop()]);
    const giveUp = (): void => {
      for (const { attempt } of this.#slots) attempt?.abandon("Its server stopped before the handover was stored.");
    };
    const handOver = (): void => {
      for (const { attempt } of this.#slots) attempt?.handOver();
      setTimeout(giveUp, LEASE_SECONDS * 1000).unref();
    };
    const deadline = setTimeout(handOver, hurry?.aborted ? 0 : this.options.drainSeconds * 1000);
    hurry?.addEventListener("abort", handOver);
    await Promise.all([...this.#slots].map((slot) => slot.done));
    clearTimeout(deadline);
    await Promise.all([this.#heartbeat.stop(), this.#outages.stop()]);
  }

  async #fill(): Promise<void> {
    const wanted = Math.min(this.options.concurrency - this.#slots.size, MAX_FETCH);
    const jobs = wanted > 0 && this.options.hasRoom() ? await this.options.queue.fetch(wanted) : [];
    this.#backlog = jobs.length >= wanted;
    if (this.#backlog && wanted > 0) this.#dispatch.wake();
    for (const job of jobs) {
      // A job whose lease ran out can come back to the same worker, before the attempt that had it has noticed.
      for (const earlier of this.#slots) if (earlier.job.id === job.id) earlier.attempt?.abandon("Its lease ran out.");
      const lease = new Lease(!this.options.db.embedded, {
        inOutage: () => this.#outages.recent,
        onOutOfReach: () => this.#outages.noticed(),
        onExpired: () => slot.attempt?.abandon("Its lease ran out."),
        onFrozen: () => this.options.log.warn({ thread_id: job.threadId }, "Run frozen until the database is back"),
      });
      const slot: Slot = { job, lease };
      this.#slots.add(slot);
      slot.done = this.#work(slot)
        .catch((error) => this.options.log.warn({ thread_id: job.threadId }, `Cannot claim a run: ${messageOf(error)}`))
        .finally(() => {
          lease.end();
          this.#slots.delete(slot);
          if (this.#backlog) this.#dispatch.wake();
        });
    }
  }

  async #work(slot: Slot): Promise<void> {
    const { options } = this;
    const patiently = <T>(work: () => Promise<T>): Promise<T> =>
      retry(() => this.#noticing(work()), { when: isTransient, forMs: LEASE_SECONDS * 500 });
    const run = await patiently(() => claim(slot.job, options, this.#outages.recent));
    if (!run || (await patiently(() => options.endIfBarred(run)))) return;
    const attempt = options.newAttempt(run, slot.lease);
    slot.attempt = attempt;
    if (this.#draining) attempt.handOver();
    await reach("run.claimed");
    await options.observe(run, (observer) => attempt.drive(observer));
  }

  async #noticing<T>(work: Promise<T>): Promise<T> {
    try {
      return await work;
    } catch (error) {
      if (isTransient(error)) this.#outages.noticed();
      throw error;
    }
  }

  async #beat(): Promise<void> {
    const slots = [...this.#slots];
    if (slots.length === 0) return;
    const { db, queue } = this.options;
    // A claim that ends during this beat is judged by the next one.
    const attempts = slots.flatMap(({ attempt, job }) => (attempt ? [{ attempt, job }] : []));
    const held = await queue.renew(
      slots.map((slot) => slot.job),
      db.reserved,
    );
    for (const slot of this.#slots) if (held.has(slot.job.id)) slot.lease.renewed();
    const runs = await db.reserved.query<{ run_id: string; cancelled: boolean }>(
      "SELECT run_id, cancel_action IS NOT NULL AS cancelled FROM tidemark.runs WHERE run_id = ANY($1::uuid[])",
      [attempts.map(({ attempt }) => attempt.run.runId)],
    );
    const cancelled = new Map(runs.map((run) => [run.run_id, run.cancelled]));
    for (const { attempt, job } of attempts) {
      if (!held.has(job.id)) attempt.abandon("Its job is no longer this worker's.");
      else if (!cancelled.has(attempt.run.runId)) attempt.abandon("Its thread was deleted.");
      else if (cancelled.get(attempt.run.runId)) attempt.cancel();
    }
  }

  async #rescueStranded(): Promise<void> {
    for (const { thread_id, job_id } of await this.options.queue.stranded()) await this.#requeue(thread_id, job_id);
  }

  /** Does nothing if the thread has had another job since it was looked at. */
  #requeue(threadId: string, jobId: string | null): Promise<void> {
    return this.options.db.transaction(async (tx) => {
      const thread = await lockThread(tx, threadId);
      if (thread?.jobId !== jobId) return;
      await this.options.transitions.release(tx, thread, "Its server stopped.");
    });
  }
}
