import { existsSync } from "node:fs";
import { rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Database } from "../../platform/db/database.js";
import type { Log } from "../../platform/lifecycle/log.js";
import { Loop } from "../../platform/lifecycle/loop.js";
import type { RunTransitions } from "../runs/transitions.js";
import { lockThread } from "../threads/lock.js";
import { LEASE_SECONDS } from "./queue.js";
import { confirmSilences, excuseSilences } from "./silent-attempts.js";

/** For this many passes after an outage, an attempt may still turn out to have been lost to it. */
const AFTERMATH_PASSES = 2 * LEASE_SECONDS;

interface OutagesOptions {
  db: Database;
  transitions: RunTransitions;
  replicaId: string;
  dataDir: string;
  /** Whether this process is working on the thread, or about to. */
  worksOn(threadId: string): boolean;
  log: Log;
}

/** Hands back the runs that this replica had and no longer works on, and keeps outages from counting against them. */
export class Outages {
  readonly #reporting: Loop;
  /** A file that exists during an outage, for the next process if this one ends before the database is back. */
  readonly #marker: string;
  #marking: Promise<void> = Promise.resolve();
  #passesLeft = 0;

  constructor(private readonly options: OutagesOptions) {
    this.#marker = join(options.dataDir, "cut-off");
    this.#reporting = new Loop("report an outage", 1000, options.log, () => this.#report());
  }

  /** Whether an attempt that this process loses now is lost to an outage. */
  get recent(): boolean {
    return this.#passesLeft > 0;
  }

  /** Holding the data folder proves that its last holder is dead, so its runs need not wait out their leases. */
  async start(): Promise<void> {
    if (existsSync(this.#marker)) await this.#excuse();
    else {
      await this.#handBack("Its server stopped.");
      await confirmSilences(this.options.db, this.options.replicaId);
    }
    this.#reporting.start();
  }

  /** The database is out of reach. */
  noticed(): void {
    this.#passesLeft = AFTERMATH_PASSES;
    this.#mark(() => writeFile(this.#marker, ""));
  }

  async stop(): Promise<void> {
    await this.#reporting.stop();
    await this.#marking;
  }

  async #report(): Promise<void> {
    if (!this.recent) return;
    await this.#excuse();
    this.#passesLeft--;
  }

  /** In this order, since a run that has been handed back can no longer be counted by another replica. */
  async #excuse(): Promise<void> {
    await this.#handBack();
    await excuseSilences(this.options.db, this.options.replicaId);
    this.#mark(() => rm(this.#marker, { force: true }));
  }

  /** Without the marker, a restart during the outage only counts as any other does. */
  #mark(change: () => Promise<void>): void {
    this.#marking = this.#marking.then(change).catch(() => {});
  }

  async #handBack(lostBecause?: string): Promise<void> {
    const { db, transitions, replicaId, worksOn } = this.options;
    const threads = await db.query<{ thread_id: string }>(
      "SELECT thread_id FROM tidemark.threads WHERE status = 'busy' AND active_replica = $1",
      [replicaId],
    );
    for (const { thread_id } of threads.filter((thread) => !worksOn(thread.thread_id))) {
      await db.transaction(async (tx) => {
        const thread = await lockThread(tx, thread_id);
        if (thread?.activeReplica === replicaId && !worksOn(thread_id))
          await transitions.release(tx, thread, lostBecause);
      });
    }
  }
}
