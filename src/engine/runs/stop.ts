import { setMaxListeners } from "node:events";
import { consequenceOf, Fenced, type HandedOver, type Unsuccessful } from "./stop-causes.js";

/** How an attempt is stopped, in two phases: `signal` ends its work, and it may go on storing until `lost`. */
export class Stop {
  readonly #work = new AbortController();
  readonly signal: AbortSignal = this.#work.signal;
  readonly #storing = new AbortController();
  readonly lost: AbortSignal = this.#storing.signal;
  readonly #drain = new AbortController();
  readonly draining: AbortSignal = this.#drain.signal;
  /** Set once the run may begin no further step here. */
  handingOver: HandedOver | undefined;

  constructor() {
    setMaxListeners(0, this.signal, this.lost);
    this.lost.addEventListener("abort", () => this.endWork(this.lost.reason));
  }

  endWork(cause: unknown): void {
    this.#work.abort(cause);
  }

  lose(cause: unknown): void {
    this.#storing.abort(cause);
  }

  drain(): void {
    this.#drain.abort();
  }

  /** Whatever an agent throws once it has been told to stop is only an echo of that. */
  causeOf(thrown: unknown): unknown {
    if (this.lost.reason instanceof Fenced) return this.lost.reason;
    return this.signal.aborted ? this.signal.reason : thrown;
  }

  /** How the run ends, if it does so and what it has done can be stored. */
  keptEnding(thrown: unknown): Unsuccessful | undefined {
    const next = this.lost.aborted ? {} : consequenceOf(this.causeOf(thrown));
    return "ending" in next && !("refusal" in next.ending && next.ending.refusal) ? next.ending : undefined;
  }
}
