import type { Page, Queryable } from "../db/database.js";
import { sharingReads } from "../db/shared-reads.js";
import { followRun, type LogEntry } from "../events/follow.js";
import type { ThreadWatcher } from "../events/watcher.js";
import type { Principal } from "../principal.js";
import type { Thread } from "../threads/threads.js";
import { findRun, getRun, listRuns, type Run, type RunStatus } from "./rows.js";
import { untilEnded } from "./waiting.js";

/** Reads runs, from any replica. A `Run` or `Thread` argument is one that the caller has been allowed to see. */
export class Runs {
  readonly #shared: Queryable;

  constructor(
    private readonly db: Queryable,
    private readonly watcher: ThreadWatcher,
  ) {
    this.#shared = sharingReads(db);
  }

  get(principal: Principal, threadId: string, runId: string): Promise<Run> {
    return getRun(this.db, principal, threadId, runId);
  }

  list(thread: Thread, query: Page & { status?: RunStatus }): Promise<Run[]> {
    return listRuns(this.db, thread.thread_id, query);
  }

  /** The run once it has ended. `undefined` if it was rolled back or its thread deleted. */
  async ended(run: Run, signal: AbortSignal): Promise<Run | undefined> {
    await untilEnded(this.#shared, this.watcher, run, signal);
    return findRun(this.db, run.run_id);
  }

  follow(run: Run, after: number, channels: readonly string[], signal: AbortSignal): AsyncGenerator<LogEntry> {
    return followRun(this.#shared, this.watcher, {
      threadId: run.thread_id,
      runId: run.run_id,
      after,
      channels,
      signal,
    });
  }
}
