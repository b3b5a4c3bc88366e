import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { ScriptedReply, ScriptedRequest } from "../../../src/testing/index.js";
import { bash, type RunId, type Server, say } from "../../support/server.js";
import { type Frame, subscribe } from "../subscriber.js";
import { draw } from "./plan.js";

export interface AcceptedRun extends RunId {
  turn: number;
  steps: number;
  /** What each live subscriber received. */
  streams: Frame[][];
}

const DURABILITIES = ["async", "async", "sync", "exit"];

/**
 * The model chooses each step from the tool results in its request, and a step appends its name to a file. So the file
 * shows a step twice, or not at all, whenever the restored conversation and the restored files disagree.
 */
export function script({ prompt, toolResults }: ScriptedRequest): ScriptedReply {
  const [turn, steps] = prompt.match(/\d+/g)?.map(Number) ?? [];
  const step = toolResults.length;
  if (step === steps) return `Turn ${turn} is done.`;
  const churn = `head -c 30000 /dev/urandom > random-${step}`;
  return bash(`echo ${turn}.${step} >> log; ${churn}; sleep 0.${step}; echo did ${turn}.${step}`, `Step ${step}.`);
}

/** Keeps threads busy through whichever replicas answer. */
export class Workload {
  #calls = 0;
  #finishing = false;

  constructor(
    private readonly seed: number,
    private readonly replicas: Server[],
    private readonly giveUp: AbortSignal,
  ) {}

  /** Takes turns on a new thread until `finish`. Some go in pairs, so that one waits in the queue. */
  async drive(index: number): Promise<AcceptedRun[]> {
    const threadId = randomUUID();
    const runs: AcceptedRun[] = [];
    while (!this.#finishing) {
      const batch: AcceptedRun[] = [];
      for (let left = 1 + draw(this.seed, `pair ${index} ${runs.length}`, 2); left > 0; left--) {
        batch.push(await this.#submit(threadId, index, runs.length + batch.length));
      }
      const follow = (run: AcceptedRun): Promise<Frame[]> => subscribe(() => this.#anyUrl(), run, this.giveUp);
      await Promise.all(batch.map(async (run) => run.streams.push(...(await Promise.all([follow(run), follow(run)])))));
      runs.push(...batch);
    }
    return runs;
  }

  finish(): void {
    this.#finishing = true;
  }

  #anyUrl(): string {
    return (this.replicas[draw(this.seed, `call ${this.#calls++}`, this.replicas.length)] as Server).url;
  }

  /** A submission with no answer may have been accepted, so it is repeated under the same key. */
  async #submit(threadId: string, index: number, turn: number): Promise<AcceptedRun> {
    const steps = 1 + draw(this.seed, `steps ${index} ${turn}`, 4);
    const body = JSON.stringify({
      assistant_id: "coder",
      input: say(`Take turn ${turn} in ${steps} steps`),
      durability: DURABILITIES[draw(this.seed, `durability ${index} ${turn}`, DURABILITIES.length)],
      if_not_exists: "create",
    });
    for (;;) {
      this.giveUp.throwIfAborted();
      const request = { method: "POST", body, headers: { "idempotency-key": `turn-${turn}` } };
      const answer = await fetch(`${this.#anyUrl()}/threads/${threadId}/runs`, {
        ...request,
        signal: AbortSignal.timeout(3000),
      })
        .then(async (response) => ({ status: response.status, text: await response.text() }))
        .catch(() => undefined);
      if (answer?.status === 200) {
        return { thread_id: threadId, run_id: JSON.parse(answer.text).run_id, turn, steps, streams: [] };
      }
      if (answer && answer.status !== 503) throw new Error(`A submission got ${answer.status}: ${answer.text}`);
      await sleep(100);
    }
  }
}
