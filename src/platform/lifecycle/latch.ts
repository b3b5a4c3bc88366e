/** Wakes one waiter. A `raise` with nobody waiting is remembered, so no wake-up is lost between two waits. */
export class Latch {
  #raised = false;
  #wake: (() => void) | undefined;

  raise(): void {
    this.#raised = true;
    this.#wake?.();
  }

  /** Resolves when raised, when `signal` aborts, or after `timeoutMs`. */
  async wait(signal?: AbortSignal, timeoutMs?: number): Promise<void> {
    if (!this.#raised && !signal?.aborted) {
      const { promise, resolve } = deferred<void>();
      const wake = (): void => resolve();
      const timer = timeoutMs === undefined ? undefined : setTimeout(wake, timeoutMs);
      this.#wake = wake;
      signal?.addEventListener("abort", wake);
      await promise;
      clearTimeout(timer);
      signal?.removeEventListener("abort", wake);
      this.#wake = undefined;
    }
    this.#raised = false;
  }
}

export interface Deferred<T> {
  promise: Promise<T>;
  resolve(value: T): void;
  reject(error: unknown): void;
}

/** A promise settled from outside. A rejection that nobody awaits is not reported as unhandled. */
export function deferred<T>(): Deferred<T> {
  const result = {} as Deferred<T>;
  result.promise = new Promise<T>((resolve, reject) => Object.assign(result, { resolve, reject }));
  result.promise.catch(() => {});
  return result;
}

/** Stops waiting for `work` when the signal aborts, and rejects with its reason. */
export async function abortable<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  const aborted = deferred<never>();
  const abort = (): void => aborted.reject(signal.reason);
  if (signal.aborted) abort();
  signal.addEventListener("abort", abort);
  try {
    return await Promise.race([aborted.promise, work]);
  } finally {
    signal.removeEventListener("abort", abort);
  }
}
