import { LimitReached } from "./limit-reached.js";
import type { LimitSettings } from "./settings.js";

const RETRY_SECONDS = 1;

/** Counts the responses that this replica holds open: event streams, waits and WebSockets. */
export class OpenStreams {
  readonly #byOwner = new Map<string, number>();
  #total = 0;

  constructor(private readonly limits: Pick<LimitSettings, "openStreams" | "openStreamsPerOwner">) {}

  /** Takes a place, or refuses. What it returns gives the place back, and must be called once. */
  open(owner: string): () => void {
    const { openStreams, openStreamsPerOwner } = this.limits;
    if ((this.#byOwner.get(owner) ?? 0) >= openStreamsPerOwner) {
      const message = `You have ${openStreamsPerOwner} streams, waits and WebSockets open, which is the limit (limits.openStreamsPerOwner). Close one first.`;
      throw new LimitReached("TooManyStreams", "too-many", message, RETRY_SECONDS);
    }
    if (this.#total >= openStreams) {
      const message = `This replica has ${openStreams} streams, waits and WebSockets open, which is its limit (limits.openStreams). Try again.`;
      throw new LimitReached("ReplicaFull", "unavailable", message, RETRY_SECONDS);
    }
    this.#add(owner, 1);
    return () => this.#add(owner, -1);
  }

  #add(owner: string, change: number): void {
    const held = (this.#byOwner.get(owner) ?? 0) + change;
    if (held > 0) this.#byOwner.set(owner, held);
    else this.#byOwner.delete(owner);
    this.#total += change;
  }
}
