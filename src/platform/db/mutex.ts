/** Lets one holder at a time use a connection, in the order of asking. */
export class Mutex {
  readonly #waiting: (() => void)[] = [];
  readonly #urgent: (() => void)[] = [];
  #held = false;

  /** An `urgent` caller passes all that are not. */
  async acquire(urgent = false): Promise<void> {
    if (this.#held) await new Promise<void>((resolve) => (urgent ? this.#urgent : this.#waiting).push(resolve));
    this.#held = true;
  }

  release(): void {
    const next = this.#urgent.shift() ?? this.#waiting.shift();
    this.#held = next !== undefined;
    next?.();
  }
}
