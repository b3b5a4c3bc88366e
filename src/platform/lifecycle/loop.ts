import { messageOf } from "../errors.js";
import { Latch } from "./latch.js";
import type { Log } from "./log.js";

interface LoopOptions {
  /** The server is not ready while no pass has succeeded for this long, beyond the interval. */
  stuckAfterMs?: number;
}

/** For a loop that a server cannot do its work without, and whose passes are short. */
export const VITAL: LoopOptions = { stuckAfterMs: 15_000 };

const running = new WeakMap<Log, Set<Loop>>();

/** A sentence about each stuck loop of one server. Its loops are those that write to its log. */
export function stuckLoops(log: Log): string[] {
  return [...(running.get(log) ?? [])].flatMap((loop) => loop.complaint() ?? []);
}

/** A background job: one pass at once, then one per interval or `wake`. Passes never overlap, and errors are logged. */
export class Loop {
  readonly #latch = new Latch();
  readonly #stopping = new AbortController();
  #done: Promise<void> | undefined;
  #succeededAt = 0;
  #lastFailure: string | undefined;

  constructor(
    private readonly name: string,
    private readonly intervalMs: number,
    private readonly log: Log,
    private readonly pass: (signal: AbortSignal) => Promise<void>,
    private readonly loopOptions: LoopOptions = {},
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

  /** Says so if it is stuck. What a failure said stays in the log, since anyone may ask whether a server is ready. */
  complaint(): string | undefined {
    const { stuckAfterMs = Number.POSITIVE_INFINITY } = this.loopOptions;
    const ms = performance.now() - this.#succeededAt;
    if (ms <= this.intervalMs + stuckAfterMs) return undefined;
    const how = this.#lastFailure === undefined ? "has been waiting" : "has been failing";
    return `The background job "${this.name}" ${how} for ${Math.floor(ms / 1000)} s.`;
  }

  async #run(signal: AbortSignal): Promise<void> {
    const siblings = running.get(this.log) ?? new Set();
    running.set(this.log, siblings.add(this));
    this.#succeededAt = performance.now();
    while (!signal.aborted) {
      try {
        await this.pass(signal);
        this.#succeededAt = performance.now();
        this.#lastFailure = undefined;
      } catch (error) {
        // An outage fails every pass in the same way, and one line says as much as a thousand.
        const failure = messageOf(error);
        if (failure !== this.#lastFailure && !signal.aborted) this.log.warn({ job: this.name }, failure);
        this.#lastFailure = failure;
      }
      await this.#latch.wait(signal, this.intervalMs);
    }
    siblings.delete(this);
  }
}
