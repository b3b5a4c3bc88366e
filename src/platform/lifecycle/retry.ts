import { setTimeout as sleep } from "node:timers/promises";

export interface RetryOptions {
  /** Whether an error may pass. */
  when(error: unknown): boolean;
  /** The last error is thrown once this much time has gone by. By default there is no such limit. */
  forMs?: number;
  /** The last error is thrown after this many tries. By default there is no such limit. */
  tries?: number;
  /** The delay after so many failures. By default it doubles from 50 ms to a second, give or take half. */
  delayMs?(failures: number): number;
  signal?: AbortSignal;
}

function doubling(failures: number): number {
  return Math.min(50 * 2 ** (failures - 1), 1000) * (0.5 + Math.random());
}

/** Repeats `work` until it succeeds. It must be safe to repeat. */
export async function retry<T>(
  work: () => Promise<T>,
  { when, forMs = Infinity, tries = Infinity, delayMs = doubling, signal }: RetryOptions,
): Promise<T> {
  const deadline = performance.now() + forMs;
  for (let made = 1; ; made++) {
    try {
      return await work();
    } catch (error) {
      if (!when(error) || made >= tries || performance.now() >= deadline) throw error;
    }
    await sleep(delayMs(made), undefined, { signal }).catch(() => {});
    signal?.throwIfAborted();
  }
}
