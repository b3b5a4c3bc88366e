import type { Attempt } from "../../engine/runs/agent.js";
import { TidemarkError } from "../../platform/errors.js";

const STORING_SECONDS = 600;
const WAITING_SECONDS = 20;

/** Says when an attempt's sandbox must end. Once the agent has worked in it, it outlives a stop to store that work. */
export class SandboxLife {
  readonly #end = new AbortController();
  readonly signal: AbortSignal = this.#end.signal;
  readonly #timeoutAt: number;
  #holdsWork = false;

  constructor({ signal, lost, waits }: Pick<Attempt, "signal" | "lost" | "waits">, timeoutSeconds: number) {
    this.#timeoutAt = performance.now() + timeoutSeconds * 1000;
    const stop = (): void => {
      if (!this.#holdsWork) this.#end.abort(signal.reason);
      if (!this.signal.aborted) this.#limitStoring(waits);
    };
    lost.addEventListener("abort", () => this.#end.abort(lost.reason));
    signal.addEventListener("abort", stop);
    if (signal.aborted) stop();
  }

  /** The agent is about to start. */
  beginWork(): void {
    this.signal.throwIfAborted();
    this.#holdsWork = true;
  }

  /** The work waits for a store that is down or full as long as the run could have, and a little longer. */
  #limitStoring(waits: Attempt["waits"]): void {
    let [seconds, waited] = [0, 0];
    const giveUp = (message: string): void => this.#end.abort(new TidemarkError("StoringGivenUp", "failed", message));
    const timer = setInterval(() => {
      if (!waits.any) seconds++;
      else if (performance.now() > this.#timeoutAt) waited++;
      if (waited >= WAITING_SECONDS) giveUp(`the store was still down or full ${waited} s after the run's timeout.`);
      if (seconds >= STORING_SECONDS) giveUp(`storing them took over ${seconds} s after the turn had ended.`);
    }, 1000);
    this.signal.addEventListener("abort", () => clearInterval(timer));
  }
}
