import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { APPROVE } from "../../support/approvals.js";
import { type RunId, type Server, say } from "../../support/server.js";
import { type Frame, subscribe } from "../subscriber.js";
import { KINDS, type Kind, promptFor } from "./agents.js";
import { draw } from "./plan.js";

export interface AcceptedRun extends RunId {
  durability: string;
  /** What each live subscriber received. */
  streams: Promise<Frame[][]>;
}

/** A question that was answered. `again` is what it said of itself: that its call had been started and cut off. */
export interface Answered {
  step: string;
  again: boolean;
}

/** All that one thread was asked to do. */
export interface ThreadRecord {
  index: number;
  threadId: string;
  kind: Kind;
  /** How many steps each turn has. */
  turns: number[];
  runs: AcceptedRun[];
  answered: Answered[];
}

interface Interrupt {
  id: string;
  value: string | { actionRequests: { args: object; outcomeUnknown?: true }[] };
}

const DURABILITIES = ["async", "async", "sync", "exit"];

function answerTo({ value }: Interrupt): Answered & { answer: unknown } {
  if (typeof value === "string") return { step: value, again: false, answer: value };
  const [call] = value.actionRequests;
  const step = /echo did ([\d.]+)/.exec(JSON.stringify(call?.args))?.[1] ?? "";
  return { step, again: call?.outcomeUnknown === true, answer: { decisions: [APPROVE] } };
}

/** Keeps threads busy through whichever replicas answer. */
export class Workload {
  #calls = 0;
  #finishing = false;

  constructor(
    private readonly seed: number,
    private readonly replicas: Server[],
    private readonly witnessAddress: string,
    private readonly giveUp: AbortSignal,
  ) {}

  /** Takes turns on a new thread until `finish`. Some that ask nothing go in pairs, so that one waits in the queue. */
  async drive(index: number): Promise<ThreadRecord> {
    const kind = KINDS[index % KINDS.length] as Kind;
    const thread: ThreadRecord = { index, threadId: randomUUID(), kind, turns: [], runs: [], answered: [] };
    while (!this.#finishing) {
      const batch = [await this.#beginTurn(thread)];
      const pair = !kind.asks && draw(this.seed, `pair ${index} ${thread.turns.length}`, 2) === 1;
      if (pair) batch.push(await this.#beginTurn(thread));
      await Promise.all(batch.map((run) => this.#follow(run)));
      if (kind.asks) await this.#answerQuestions(thread);
    }
    return thread;
  }

  finish(): void {
    this.#finishing = true;
  }

  #beginTurn(thread: ThreadRecord): Promise<AcceptedRun> {
    const { index, kind, turns } = thread;
    const turn = turns.length;
    // Each question costs a run, and a coding agent's run a sandbox.
    const steps = 1 + draw(this.seed, `steps ${index} ${turn}`, kind.asks ? 2 : 4);
    turns.push(steps);
    const witness = `http://${this.witnessAddress}/${index}`;
    const input = kind.graph
      ? { turn, steps, asks: kind.asks, witness }
      : say(promptFor(turn, steps, kind.asks ? witness : undefined));
    return this.#submit(thread, { input, if_not_exists: "create" });
  }

  async #answerQuestions(thread: ThreadRecord): Promise<void> {
    for (;;) {
      const { tasks } = await this.#call<{ tasks: { interrupts: Interrupt[] }[] }>(`/threads/${thread.threadId}/state`);
      const interrupt = tasks[0]?.interrupts[0];
      if (!interrupt) return;
      const { answer, ...answered } = answerTo(interrupt);
      thread.answered.push(answered);
      await this.#follow(await this.#submit(thread, { command: { resume: { [interrupt.id]: answer } } }));
    }
  }

  async #follow(run: AcceptedRun): Promise<void> {
    const subscriber = (): Promise<Frame[]> => subscribe(() => this.#anyUrl(), run, this.giveUp);
    const subscribers = [subscriber(), subscriber()];
    // One may be left with a frozen replica for a while, and the thread's next run does not wait for it.
    run.streams = Promise.all(subscribers);
    run.streams.catch(() => {});
    await Promise.race(subscribers);
  }

  /** A submission with no answer may have been accepted, so it is repeated under the same key. */
  async #submit({ index, threadId, kind, runs }: ThreadRecord, request: object): Promise<AcceptedRun> {
    const durability = DURABILITIES[
      draw(this.seed, `durability ${index} ${runs.length}`, DURABILITIES.length)
    ] as string;
    const { run_id } = await this.#call<RunId>(`/threads/${threadId}/runs`, {
      method: "POST",
      body: JSON.stringify({ assistant_id: kind.assistant, durability, ...request }),
      headers: { "idempotency-key": `run-${runs.length}` },
    });
    const run = { thread_id: threadId, run_id, durability, streams: Promise.resolve([]) };
    runs.push(run);
    return run;
  }

  async #call<Answer>(path: string, request?: RequestInit): Promise<Answer> {
    for (;;) {
      this.giveUp.throwIfAborted();
      const answer = await fetch(this.#anyUrl() + path, { ...request, signal: AbortSignal.timeout(3000) })
        .then(async (response) => ({ status: response.status, text: await response.text() }))
        .catch(() => undefined);
      if (answer?.status === 200) return JSON.parse(answer.text);
      if (answer && answer.status !== 503) throw new Error(`${path} got ${answer.status}: ${answer.text}`);
      await sleep(100);
    }
  }

  #anyUrl(): string {
    return (this.replicas[draw(this.seed, `call ${this.#calls++}`, this.replicas.length)] as Server).url;
  }
}
