import { isTransient, type Queryable } from "../db/database.js";
import { READER_PATIENCE_MS } from "../events/follow.js";
import type { ThreadWatcher } from "../events/watcher.js";
import { retry } from "../lifecycle/retry.js";
import { type Run, UNFINISHED } from "./rows.js";

/** Resolves once the run has ended or been deleted. Rejects when the signal aborts first. */
export async function untilEnded(
  db: Queryable,
  watcher: ThreadWatcher,
  { thread_id, run_id }: Pick<Run, "thread_id" | "run_id">,
  signal: AbortSignal,
): Promise<void> {
  const unfinished = (): Promise<unknown[]> =>
    db.query(`SELECT 1 FROM tidemark.runs WHERE run_id = $1 AND ${UNFINISHED}`, [run_id]);
  const watch = watcher.watch(thread_id);
  try {
    while ((await retry(unfinished, { when: isTransient, forMs: READER_PATIENCE_MS, signal })).length > 0) {
      await watch.changed(signal);
      signal.throwIfAborted();
    }
  } finally {
    watch.close();
  }
}
