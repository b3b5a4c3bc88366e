import { LRUCache } from "lru-cache";
import { Buckets } from "./buckets.js";
import { LimitReached } from "./limit-reached.js";
import type { LimitSettings } from "./settings.js";

const REMEMBERED_CREDENTIALS = 100_000;

export interface SignIn {
  address: string;
  /** A digest that differs whenever the address or the credentials do. */
  fingerprint: string;
}

/**
 * Slows the guessing of credentials. Many people may share an address, so only a new wrong credential counts against
 * it. One that is repeated counts against itself, and one that has worked from there is never held up.
 */
export class FailedSignIns {
  readonly #worked = new LRUCache<string, boolean>({ max: REMEMBERED_CREDENTIALS });
  readonly #buckets: Buckets;
  readonly #perMinute: number;

  constructor({ failedSignInsPerMinute }: Pick<LimitSettings, "failedSignInsPerMinute">) {
    this.#perMinute = failedSignInsPerMinute;
    this.#buckets = new Buckets(failedSignInsPerMinute / 60, failedSignInsPerMinute);
  }

  /** The answer to give in place of looking at the credentials, if there is no room for another failure. */
  refusal(signIn: SignIn, now: number = performance.now()): LimitReached | undefined {
    if (this.#worked.get(signIn.fingerprint)) return undefined;
    const seconds = this.#buckets.wait(this.#bucketOf(signIn), now);
    if (seconds === 0) return undefined;
    const message = `Over ${this.#perMinute} sign-ins a minute have failed from your address (limits.failedSignInsPerMinute). Check your key, and try again in ${seconds} s.`;
    return new LimitReached("TooManyFailedSignIns", "too-many", message, seconds);
  }

  succeeded({ fingerprint }: SignIn): void {
    this.#worked.set(fingerprint, true);
  }

  failed(signIn: SignIn, now: number = performance.now()): void {
    this.#buckets.take(this.#bucketOf(signIn), now);
    this.#worked.set(signIn.fingerprint, false);
  }

  /** A wrong key that came with a right credential. It is a guess too, but only the first time. */
  passedOver(signIn: SignIn): void {
    if (this.#worked.get(signIn.fingerprint) === undefined) this.failed(signIn);
  }

  #bucketOf({ address, fingerprint }: SignIn): string {
    return this.#worked.has(fingerprint) ? fingerprint : address;
  }
}
