import type { Database } from "../../platform/db/database.js";
import type { Signals } from "../../platform/db/signals.js";
import { Latch } from "../../platform/lifecycle/latch.js";
import type { Log } from "../../platform/lifecycle/log.js";
import { Loop, VITAL } from "../../platform/lifecycle/loop.js";
import { threadTopic } from "./event.js";

const POLL_MS = 250;

interface Watch {
  /** Resolves once the thread's log may have grown since the last call, the signal has aborted or the time is up. */
  changed(signal: AbortSignal, timeoutMs?: number): Promise<void>;
  close(): void;
}

/** Wakes readers when a thread's log grows or its head moves. One query for all watched threads covers for lost notifications. */
export class ThreadWatcher {
  readonly #watched = new Map<string, { latches: Set<Latch>; mark?: string }>();
  readonly #poll: Loop;

  constructor(
    private readonly db: Database,
    readonly signals: Signals,
    log: Log,
  ) {
    this.#poll = new Loop("watch threads", POLL_MS, log, () => this.#check(), VITAL);
  }

  start(): void {
    if (!this.db.embedded) this.#poll.start();
  }

  stop(): Promise<void> {
    return this.#poll.stop();
  }

  watch(threadId: string): Watch {
    const latch = new Latch();
    const entry = this.#watched.get(threadId) ?? { latches: new Set() };
    this.#watched.set(threadId, entry);
    entry.latches.add(latch);
    const unsubscribe = this.signals.subscribe(threadTopic(threadId), () => latch.raise());
    return {
      changed: (signal, timeoutMs) => latch.wait(signal, timeoutMs),
      close: () => {
        unsubscribe();
        if (entry.latches.delete(latch) && entry.latches.size === 0) this.#watched.delete(threadId);
      },
    };
  }

  async #check(): Promise<void> {
    const watched = [...this.#watched];
    if (watched.length === 0) return;
    const rows = await this.db.query<{ thread_id: string; last_seq: number; head_id: string | null }>(
      "SELECT thread_id, last_seq, head_id FROM tidemark.threads WHERE thread_id = ANY($1::uuid[])",
      [watched.map(([threadId]) => threadId)],
    );
    const current = new Map(rows.map((row) => [row.thread_id, `${row.last_seq} ${row.head_id}`]));
    for (const [threadId, entry] of watched) {
      const mark = current.get(threadId) ?? "missing";
      if (mark !== entry.mark) for (const latch of entry.latches) latch.raise();
      entry.mark = mark;
    }
  }
}
