import { LEASE_SECONDS } from "../queue/queue.js";

/** How many seconds without a renewal show that the database is out of reach. */
const OUT_OF_REACH_SECONDS = 3;

interface LeaseOptions {
  /** Whether the database is out of reach, or has only just come back. */
  inOutage(): boolean;
  /** Called each second while renewals do not get through. */
  onOutOfReach(): void;
  /** Another worker may have the run by now, and the attempt cannot be kept still. */
  onExpired(): void;
  /** The same for one that can. */
  onFrozen(): void;
}

/**
 * A worker's hold on one run. Once it has gone unrenewed for `LEASE_SECONDS`, another worker may take the run, so the
 * attempt must do no more. One that can be kept still waits, and goes on if a renewal shows that nobody has.
 */
export class Lease {
  readonly #ending = new AbortController();
  /** Aborted once the attempt should no longer wait for the database. */
  readonly ended: AbortSignal = this.#ending.signal;
  /** An attempt that is lost then does not count against its run. */
  readonly inOutage: () => boolean;
  readonly #expiry: NodeJS.Timeout | undefined;
  readonly #ticker: NodeJS.Timeout;
  /** Ticks and not time, so that a process that was itself stalled does not blame the database. */
  #missed = 0;
  #freeze: ((frozen: boolean) => void) | undefined;
  #frozen = false;

  /** A lease is not `contested` when no other worker can exist, as with the embedded database. */
  constructor(contested: boolean, { inOutage, onOutOfReach, onExpired, onFrozen }: LeaseOptions) {
    this.inOutage = inOutage;
    this.#ticker = setInterval(() => ++this.#missed >= OUT_OF_REACH_SECONDS && onOutOfReach(), 1000);
    const expire = (): void => {
      this.#frozen = this.#freeze !== undefined;
      this.#freeze?.(true);
      if (this.#frozen) onFrozen();
      else onExpired();
    };
    this.#expiry = contested ? setTimeout(expire, LEASE_SECONDS * 1000) : undefined;
  }

  /** Offers a way to keep all of the attempt's work still, and to let it go on. */
  freezeWith(freeze: (frozen: boolean) => void): void {
    this.#freeze = freeze;
  }

  renewed(): void {
    if (this.ended.aborted) return;
    this.#missed = 0;
    this.#expiry?.refresh();
    if (this.#frozen) this.#freeze?.(false);
    this.#frozen = false;
  }

  end(reason?: Error): void {
    clearInterval(this.#ticker);
    clearTimeout(this.#expiry);
    this.#ending.abort(reason);
  }
}
