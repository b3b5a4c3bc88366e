/** Undoes what was set up, last first. */
export class Teardown {
  readonly #steps: (() => unknown)[] = [];
  #done: Promise<void> | undefined;

  add(step: () => unknown): void {
    this.#steps.push(step);
  }

  /** Runs each step once, even when one fails, and then throws the first failure. */
  run(): Promise<void> {
    this.#done ??= (async () => {
      const failures: unknown[] = [];
      for (const step of this.#steps.reverse()) await (async () => step())().catch((error) => failures.push(error));
      if (failures.length > 0) throw failures[0];
    })();
    return this.#done;
  }

  /** Tears down if `setUp` fails. */
  async unless<T>(setUp: () => Promise<T>): Promise<T> {
    try {
      return await setUp();
    } catch (error) {
      await this.run().catch(() => {});
      throw error;
    }
  }
}
