/** Something that comes and goes is told of only this often. */
const MAX_TOLD = 10;

/** Tells a run's watchers what it waits for: once, however many of its calls wait, and again when it goes on. */
export class Waits {
  readonly #subjects = new Map<string, { waiting: number; times: number }>();

  constructor(private readonly tell: (message: string) => void) {}

  get any(): boolean {
    return [...this.#subjects.values()].some(({ waiting }) => waiting > 0);
  }

  /** Returns what to call when the wait has ended well. */
  begin(subject: string, why: string): () => void {
    const count = this.#subjects.get(subject) ?? { waiting: 0, times: 0 };
    this.#subjects.set(subject, count);
    if (count.waiting++ === 0 && ++count.times <= MAX_TOLD) this.tell(`The run is waiting for ${subject}. ${why}`);
    return () => {
      if (--count.waiting === 0 && count.times <= MAX_TOLD) this.tell(`The run is no longer waiting for ${subject}.`);
    };
  }
}
