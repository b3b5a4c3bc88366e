import { existsSync } from "node:fs";
import { rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Database } from "../../platform/db/database.js";
import type { Log } from "../../platform/lifecycle/log.js";
import { Loop } from "../../platform/lifecycle/loop.js";
import { SILENCE_MS } from "./liveness.js";
import { confirmSilences, excuseSilences } from "./silent-attempts.js";

const PASS_MS = 1000;
/** For this many passes after an outage, an attempt may still turn out to have been lost to it. */
const AFTERMATH_PASSES = (2 * SILENCE_MS) / PASS_MS;

interface OutagesOptions {
  db: Database;
  replicaId: string;
  dataDir: string;
  log: Log;
}

/** Keeps an outage of the database from counting against the runs that this replica loses to it. */
export class Outages {
  readonly #reporting: Loop;
  /** A file that exists during an outage, for the next process if this one ends before the database is back. */
  readonly #marker: string;
  #marking: Promise<void> = Promise.resolve();
  #passesLeft = 0;

  constructor(private readonly options: OutagesOptions) {
    this.#marker = join(options.dataDir, "cut-off");
    this.#reporting = new Loop("report an outage", PASS_MS, options.log, () => this.#report());
  }

  /** Whether an attempt that this process loses now is lost to an outage. */
  get recent(): boolean {
    return this.#passesLeft > 0;
  }

  /** `recover` queues the last process's runs again. It goes first, since another replica can count them until then. */
  async start(recover: (afterOutage: boolean) => Promise<void>): Promise<void> {
    const afterOutage = existsSync(this.#marker);
    await recover(afterOutage);
    await (afterOutage ? this.#excuse() : confirmSilences(this.options.db, this.options.replicaId));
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

  async #excuse(): Promise<void> {
    await excuseSilences(this.options.db, this.options.replicaId);
    this.#mark(() => rm(this.#marker, { force: true }));
  }

  /** Without the marker, a restart during the outage only counts as any other does. */
  #mark(change: () => Promise<void>): void {
    this.#marking = this.#marking.then(change).catch(() => {});
  }
}
