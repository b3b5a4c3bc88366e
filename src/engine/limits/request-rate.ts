import { Buckets } from "./buckets.js";
import { LimitReached } from "./limit-reached.js";
import type { LimitSettings } from "./settings.js";

const DEFAULT_BURST_SECONDS = 5;

/** Bounds each owner's requests to this replica. */
export class RequestRate {
  readonly #buckets: Buckets;
  readonly #perSecond: number;

  constructor({ requestsPerSecond, requestBurst }: Pick<LimitSettings, "requestsPerSecond" | "requestBurst">) {
    this.#perSecond = requestsPerSecond;
    this.#buckets = new Buckets(
      requestsPerSecond,
      requestBurst ?? Math.ceil(requestsPerSecond * DEFAULT_BURST_SECONDS),
    );
  }

  /** Counts one request, or refuses it. A refused request is not counted. */
  spend(owner: string, now: number = performance.now()): void {
    const seconds = this.#buckets.wait(owner, now);
    if (seconds > 0) {
      const message = `You are over the limit of ${this.#perSecond} requests a second (limits.requestsPerSecond). Try again in ${seconds} s.`;
      throw new LimitReached("TooManyRequests", "too-many", message, seconds);
    }
    this.#buckets.take(owner, now);
  }
}
