import { LRUCache } from "lru-cache";
import type { MultitaskStrategy } from "../../client/wire/runs.js";
import { only, type Transaction } from "../../platform/db/database.js";
import { LimitReached } from "../limits/limit-reached.js";
import type { LimitSettings } from "../limits/settings.js";
import { UNFINISHED } from "../runs/rows.js";
import type { LockedThread } from "../threads/lock.js";

/** How long a count of an owner's runs is trusted. */
const FRESH_MS = 1000;
const RETRY_SECONDS = 5;
const REMEMBERED_OWNERS = 100_000;

interface Tally {
  counted: number;
  countedAt: number;
  /** What this replica has admitted since. Some of those runs may have ended. */
  added: number;
}

async function countUnfinished(tx: Transaction, column: "thread_id" | "owner", value: string): Promise<number> {
  const sql = `SELECT count(*)::int AS runs FROM tidemark.runs WHERE ${column} = $1 AND ${UNFINISHED}`;
  return only(await tx.query<{ runs: number }>(sql, [value])).runs;
}

/**
 * Bounds the unfinished runs of a thread and of an owner. A thread's are counted under its lock, and only if it is
 * busy. An owner's are counted once a second, or when the tally nears the limit, so most submissions make no query.
 */
export class QueuedRuns {
  readonly #tallies = new LRUCache<string, Tally>({ max: REMEMBERED_OWNERS });

  constructor(private readonly limits: Pick<LimitSettings, "queuedRunsPerThread" | "queuedRunsPerOwner">) {}

  /** Call it before the run is inserted. */
  async admit(tx: Transaction, thread: LockedThread, strategy: MultitaskStrategy): Promise<void> {
    if (thread.jobId !== null) {
      // Any other strategy is refused, or replaces the thread's runs.
      if (strategy !== "enqueue") return;
      await this.#checkThread(tx, thread.threadId);
    }
    await this.#checkOwner(tx, thread.owner);
  }

  async #checkThread(tx: Transaction, threadId: string): Promise<void> {
    const limit = this.limits.queuedRunsPerThread;
    if ((await countUnfinished(tx, "thread_id", threadId)) < limit) return;
    const message = `Thread ${threadId} is at the limit of ${limit} unfinished runs (limits.queuedRunsPerThread). Wait for one to end, or cancel some.`;
    throw new LimitReached("ThreadQueueFull", "too-many", message, RETRY_SECONDS);
  }

  async #checkOwner(tx: Transaction, owner: string): Promise<void> {
    const limit = this.limits.queuedRunsPerOwner;
    const tally = this.#tallies.get(owner) ?? { counted: 0, countedAt: -Infinity, added: 0 };
    this.#tallies.set(owner, tally);
    const now = performance.now();
    // A fresh count that is at the limit refuses by itself, so that a flood costs the database one count a second.
    const inDoubt = tally.counted < limit && tally.counted + tally.added >= limit;
    if (inDoubt || now - tally.countedAt > FRESH_MS) {
      tally.countedAt = now;
      tally.counted = await countUnfinished(tx, "owner", owner);
      tally.added = 0;
    }
    if (tally.counted >= limit) {
      const message = `This would pass your limit of ${limit} unfinished runs (limits.queuedRunsPerOwner). Wait for some to end, or cancel some.`;
      throw new LimitReached("QueueFull", "too-many", message, RETRY_SECONDS);
    }
    tally.added++;
  }
}
