import { setTimeout as sleep } from "node:timers/promises";

export interface RetryOptions {
  /** Whether an error may pass. */
  when(error: unknown): boolean;
  /** The last error is thrown once this much time has gone by. */
  forMs: number;
  signal?: AbortSignal;
}

/** Repeats `work` with growing, jittered delays. `work` must be safe to repeat. */
export async function retry<T>(work: () => Promise<T>, { when, forMs, signal }: RetryOptions): Promise<T> {
  const deadline = performance.now() + forMs;
  for (let delay = 50; ; delay = Math.min(delay * 2, 1000)) {
    try {
      return await work();
    } catch (error) {
      if (!when(error) || performance.now() >= deadline) throw error;
    }
    await sleep(delay * (0.5 + Math.random()), undefined, { signal }).catch(() => {});
    signal?.throwIfAborted();
  }
}
