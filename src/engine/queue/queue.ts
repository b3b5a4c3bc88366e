// The only module that knows pg-boss. A job means "advance this thread", and a thread has at most one that counts.
import { type Db, PgBoss } from "pg-boss";
import {
  type Database,
  DatabaseUnavailable,
  isTransient,
  prepared,
  type Queryable,
} from "../../platform/db/database.js";
import { codeOf } from "../../platform/errors.js";
import type { Log } from "../../platform/lifecycle/log.js";
import { Loop } from "../../platform/lifecycle/loop.js";
import { retry } from "../../platform/lifecycle/retry.js";

const SCHEMA = "tidemark_queue";
const QUEUE = "threads";
const ALREADY_CREATED = ["23505", "42P06", "42P07", "42710"];

/** A job whose worker has been silent for this long goes to another. It is the least that pg-boss allows. */
export const LEASE_SECONDS = 10;

export interface Job {
  id: string;
  /** Tells one delivery of a job from the next. */
  retryCount: number;
  threadId: string;
}

/** A fetch's size is in its text, so this also bounds how many statements get prepared. */
export const MAX_FETCH = 16;

/** SQL for whether a job, given as two parameters, is still with the worker that fetched it. */
export function isDelivered(id: string, retryCount: string): string {
  return `EXISTS (SELECT FROM ${SCHEMA}.job
    WHERE name = '${QUEUE}' AND job.id = ${id} AND state = 'active' AND retry_count = ${retryCount})`;
}

/** A pass of pg-boss's supervisor takes some twenty statements, so between its routine ones it must have work. */
const LEASES = `SELECT pg_postmaster_start_time()::text AS started, EXISTS (SELECT FROM ${SCHEMA}.job
  WHERE name = '${QUEUE}' AND state = 'active' AND heartbeat_on < now() - interval '${LEASE_SECONDS} seconds') AS expired`;
const SUPERVISE_MS = 60_000;
/** How long workers get to renew their leases once the database is back. */
const GRACE_MS = LEASE_SECONDS * 1000;

function adapt(db: Queryable): Db {
  return {
    executeSql: async (text, values) => ({ rows: await (values?.length ? db.query(text, values) : db.script(text)) }),
  };
}

/** For the calls that every run makes, each of which is one statement. */
function preparing(db: Queryable): Db {
  return { executeSql: async (text, values) => ({ rows: await db.query(prepared(text), values) }) };
}

export class Queue {
  readonly #boss: PgBoss;
  readonly #expiry: Loop;
  /** When the database said that it had started. Empty while it does not answer. */
  #databaseStart: string | undefined;
  #graceUntil = 0;
  #supervisedAt = performance.now();

  constructor(
    private readonly db: Database,
    log: Log,
  ) {
    // The embedded database has no other replica to take over from.
    this.#expiry = new Loop("expire leases", db.embedded ? 10_000 : 1000, log, () => this.#expireLeases());
    this.#boss = new PgBoss({
      db: adapt(db),
      backend: db.embedded ? "pglite" : "postgres",
      schema: SCHEMA,
      schedule: false,
      // It would add a span for each poll.
      openTelemetry: { enabled: false },
      registerInstance: false,
      // Its own timer would end leases right after an outage.
      supervise: false,
      // How often a pass may look at the leases.
      monitorIntervalSeconds: 1,
    });
    // Some of its errors are plain copies, which keep the name and the message and lose the class.
    this.#boss.on("error", ({ name, message }) =>
      log[name === DatabaseUnavailable.name ? "debug" : "warn"]({ job: "queue" }, message),
    );
  }

  async start(): Promise<void> {
    // Replicas that start together on a new database race to create the queue's schema, and the loser looks again.
    const when = (error: unknown): boolean => isTransient(error) || ALREADY_CREATED.includes(codeOf(error) ?? "");
    await retry(() => this.#install(), { when, forMs: 10_000 });
    this.#expiry.start();
  }

  async #install(): Promise<void> {
    await this.#boss.start();
    await this.#boss.createQueue(QUEUE, {
      heartbeatSeconds: LEASE_SECONDS,
      // Timeouts and the number of attempts are decided for each run, so the queue's own are out of reach.
      expireInSeconds: 13 * 24 * 3600,
      retryLimit: 1000,
      retryDelay: 0,
      warningQueueSize: 1_000_000,
    });
  }

  /** After an outage every lease has run out, though its worker may be well and about to renew it. */
  async #expireLeases(): Promise<void> {
    const asked = performance.now();
    const [leases] = await this.db.query<{ started: string; expired: boolean }>(prepared(LEASES)).catch((error) => {
      this.#databaseStart = "";
      throw error;
    });
    const now = performance.now();
    const restarted = this.#databaseStart !== undefined && this.#databaseStart !== leases?.started;
    if (restarted || now - asked > GRACE_MS / 2) this.#graceUntil = now + GRACE_MS;
    this.#databaseStart = leases?.started;
    if (now < this.#graceUntil || !(leases?.expired || now - this.#supervisedAt > SUPERVISE_MS)) return;
    this.#supervisedAt = now;
    await this.#boss.supervise(QUEUE);
  }

  async stop(): Promise<void> {
    await Promise.all([this.#expiry.stop(), this.#boss.stop({ graceful: false })]);
  }

  async add(tx: Queryable, id: string, threadId: string, startAfter: Date): Promise<void> {
    const taken = await this.#boss.send(QUEUE, { threadId }, { id, db: preparing(tx), startAfter });
    if (!taken) throw new Error(`The queue did not take a job for thread ${threadId}.`);
  }

  async remove(tx: Queryable, jobId: string): Promise<void> {
    await this.#boss.deleteJob(QUEUE, jobId, { db: preparing(tx) });
  }

  async fetch(count: number): Promise<Job[]> {
    const jobs = await this.#boss.fetch<{ threadId: string }>(QUEUE, {
      batchSize: count,
      db: preparing(this.db),
    });
    return jobs.map(({ id, retryCount, data }) => ({ id, retryCount, threadId: data.threadId }));
  }

  /** Extends the leases of jobs, and returns the ids of those that were still this worker's. */
  async renew(jobs: Job[], db: Queryable): Promise<Set<string>> {
    const attempts = jobs.map(({ id, retryCount }) => ({ id, retryCount }));
    return new Set((await this.#boss.touch(QUEUE, attempts, { db: adapt(db) })).settled);
  }

  /** Busy threads whose job is gone or has been given up, with the id of that job. */
  stranded(): Promise<{ thread_id: string; job_id: string | null }[]> {
    return this.db.query(
      `SELECT thread_id, job_id FROM tidemark.threads WHERE status = 'busy' AND NOT EXISTS (
         SELECT FROM ${SCHEMA}.job WHERE name = $1 AND id = job_id AND state IN ('created', 'retry', 'active'))`,
      [QUEUE],
    );
  }
}
