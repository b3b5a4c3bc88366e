interface RetryOptions {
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

/** Ends early when `signal` aborts. It takes nothing from Node, since the client retries in a browser too. */
function sleep(ms: number, signal: AbortSignal | undefined): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(wake, signal?.aborted ? 0 : ms);
    function wake(): void {
      clearTimeout(timer);
      signal?.removeEventListener("abort", wake);
      resolve();
    }
    signal?.addEventListener("abort", wake);
  });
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
    await sleep(delayMs(made), signal);
    signal?.throwIfAborted();
  }
}
