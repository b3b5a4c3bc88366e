import { LRUCache } from "lru-cache";
import type { LimitSettings } from "../config/sections/limits.js";
import { LimitReached } from "./limit-reached.js";

const DEFAULT_BURST_SECONDS = 5;
/** An owner who is forgotten starts again with a full bucket. */
const REMEMBERED_OWNERS = 100_000;

/** A token bucket for each owner, in this replica's memory. */
export class RequestRate {
  readonly #buckets = new LRUCache<string, { tokens: number; at: number }>({ max: REMEMBERED_OWNERS });
  readonly #perSecond: number;
  readonly #burst: number;

  constructor({ requestsPerSecond, requestBurst }: Pick<LimitSettings, "requestsPerSecond" | "requestBurst">) {
    this.#perSecond = requestsPerSecond;
    this.#burst = requestBurst ?? Math.ceil(requestsPerSecond * DEFAULT_BURST_SECONDS);
  }

  /** Counts one request, or refuses it. A refused request is not counted. */
  spend(owner: string, now: number = performance.now()): void {
    const bucket = this.#buckets.get(owner) ?? { tokens: this.#burst, at: now };
    const tokens = Math.min(this.#burst, bucket.tokens + ((now - bucket.at) / 1000) * this.#perSecond);
    if (tokens < 1) {
      const seconds = Math.ceil((1 - tokens) / this.#perSecond);
      const message = `You are over the limit of ${this.#perSecond} requests a second (limits.requestsPerSecond). Try again in ${seconds} s.`;
      throw new LimitReached("TooManyRequests", "too-many", message, seconds);
    }
    this.#buckets.set(owner, { tokens: tokens - 1, at: now });
  }
}
