// How long a store waits for a request, and how often it tries.
import { setTimeout as delay } from "node:timers/promises";

export const MAX_TIMEOUT_MS = 3_600_000;

const ATTEMPTS = 4;

/** Rejects after `ms`, whether or not the task heeds its signal. */
export async function withDeadline<T>(ms: number, task: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const controller = new AbortController();
  let timer: NodeJS.Timeout | undefined;
  const expiry = new Promise<never>((_, reject) => {
    timer = setTimeout(() => {
      reject(new Error(`timed out after ${ms} ms`));
      controller.abort();
    }, ms);
  });
  try {
    return await Promise.race([task(controller.signal), expiry]);
  } finally {
    clearTimeout(timer);
  }
}

/** Makes up to four attempts, with delays that grow and add up to at most 2.1 seconds. */
export async function withRetries<T>(mayPass: (error: unknown) => boolean, attempt: () => Promise<T>): Promise<T> {
  for (let made = 1; ; made++) {
    try {
      return await attempt();
    } catch (error) {
      if (made === ATTEMPTS || !mayPass(error)) throw error;
      await delay(100 * 4 ** (made - 1) * (0.5 + Math.random() / 2));
    }
  }
}
