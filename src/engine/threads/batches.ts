// Work on many threads, in transactions that are short enough for other callers to get in between.
import type { Database, Transaction } from "../../platform/db/database.js";
import { type LockedThread, lockThread, lockThreadIfFree } from "./lock.js";

/** A transaction takes no further item once it has lasted this long, or has had this many. */
const BATCH_MS = 10;
const BATCH_ITEMS = 20;

/**
 * Calls `act` for each item in order, with its thread locked, and passes over those whose thread is gone. Several share
 * a commit. Only the first of them waits for its lock, so no thread is held while another is waited for.
 */
export async function inBatches<Item extends { thread_id: string }>(
  db: Database,
  items: readonly Item[],
  act: (tx: Transaction, thread: LockedThread, item: Item) => Promise<void>,
): Promise<void> {
  /** Returns how many items it has dealt with. */
  async function batch(tx: Transaction, offered: Item[]): Promise<number> {
    const until = performance.now() + BATCH_MS;
    for (const [done, item] of offered.entries()) {
      const thread = await (done === 0 ? lockThread : lockThreadIfFree)(tx, item.thread_id);
      if (!thread) return Math.max(done, 1);
      await act(tx, thread, item);
      if (performance.now() > until) return done + 1;
    }
    return offered.length;
  }
  for (let next = 0; next < items.length; ) {
    next += await db.transaction((tx) => batch(tx, items.slice(next, next + BATCH_ITEMS)));
  }
}
