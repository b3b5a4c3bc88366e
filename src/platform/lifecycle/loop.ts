import { messageOf } from "../errors.js";
import { Latch } from "./latch.js";
import type { Log } from "./log.js";

/** A background job: one pass at once, then one per interval or `wake`. Passes never overlap, and errors are logged. */
export class Loop {
  readonly #latch = new Latch();
  readonly #stopping = new AbortController();
  #done: Promise<void> | undefined;

  constructor(
    private readonly name: string,
    private readonly intervalMs: number,
    private readonly log: Log,
    private readonly pass: (signal: AbortSignal) => Promise<void>,
  ) {}

  start(): void {
    this.#done ??= this.#run(this.#stopping.signal);
  }

  wake(): void {
    this.#latch.raise();
  }

  /** Resolves once the pass in progress has ended. */
  async stop(): Promise<void> {
    this.#stopping.abort();
    await this.#done;
  }

  async #run(signal: AbortSignal): Promise<void> {
    let lastFailure: string | undefined;
    while (!signal.aborted) {
      try {
        await this.pass(signal);
        lastFailure = undefined;
      } catch (error) {
        // An outage fails every pass in the same way, and one line says as much as a thousand.
        const failure = messageOf(error);
        if (failure !== lastFailure && !signal.aborted) this.log.warn({ job: this.name }, failure);
        lastFailure = failure;
      }
      await this.#latch.wait(signal, this.intervalMs);
    }
  }
}
