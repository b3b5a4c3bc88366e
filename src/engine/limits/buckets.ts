import { LRUCache } from "lru-cache";

/** A name that is forgotten starts again with a full bucket. */
const REMEMBERED = 100_000;

/** A token bucket for each name, in this replica's memory. Times are in milliseconds. */
export class Buckets {
  readonly #buckets = new LRUCache<string, { tokens: number; at: number }>({ max: REMEMBERED });

  constructor(
    private readonly perSecond: number,
    private readonly size: number,
  ) {}

  /** The whole seconds until the bucket has a token, or 0 if it has one now. */
  wait(name: string, now: number): number {
    return Math.max(0, Math.ceil((1 - this.#tokens(name, now)) / this.perSecond));
  }

  /** Taking from an empty bucket leaves a debt. */
  take(name: string, now: number): void {
    this.#buckets.set(name, { tokens: this.#tokens(name, now) - 1, at: now });
  }

  #tokens(name: string, now: number): number {
    const { tokens, at } = this.#buckets.get(name) ?? { tokens: this.size, at: now };
    return Math.min(this.size, tokens + ((now - at) / 1000) * this.perSecond);
  }
}
