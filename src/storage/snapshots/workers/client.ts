// Runs operations on the engine's thread, of which a process has one, started on first use.
import { Worker } from "node:worker_threads";
import { messageOf, TidemarkError } from "../../../platform/errors.js";
import { workerFile } from "../runtime-files.js";
import type { Operations } from "./operations.js";
import { type Caller, type FromEngine, fromThrown, type Question, type ToEngine, transferable } from "./protocol.js";

type Services = { [Name in keyof Caller]?: Caller[Name] | undefined };
type Input<Name extends keyof Operations> = Parameters<Operations[Name]>[0];
type Output<Name extends keyof Operations> = ReturnType<Operations[Name]>;
type Step = { done: boolean; value: unknown };

let worker: Worker | undefined;
let lastId = 0;
const calls = new Map<number, Call>();
let waitingCalls = 0;

function engine(): Worker {
  if (worker) return worker;
  // The bundle needs none of the caller's flags, and some, such as --input-type, would stop it.
  const started = new Worker(workerFile(), { execArgv: [] });
  const stopped = (cause: unknown) => {
    if (worker !== started) return;
    worker = undefined;
    const message = `The snapshot engine stopped: ${messageOf(cause)}. It starts again on the next call.`;
    for (const call of calls.values())
      call.lose(new TidemarkError("SnapshotEngineStopped", "failed", message, { cause }));
  };
  started.on("message", (message: FromEngine) => calls.get(message.call)?.receive(message));
  started.on("error", stopped);
  started.on("exit", (code) => stopped(`exit code ${code}`));
  started.unref();
  worker = started;
  return started;
}

class Call {
  readonly #id = ++lastId;
  readonly #worker = engine();
  readonly #services: Services;
  #waiter: { resolve(step: Step): void; reject(error: unknown): void } | undefined;
  /** What this side made the call fail with. The caller gets that very object. */
  #failure: { error: unknown } | undefined;

  constructor(operation: string, input: unknown, services: Services) {
    this.#services = services;
    this.#post({ kind: "start", call: this.#id, operation, input });
    calls.set(this.#id, this);
  }

  /** The engine keeps the process alive only while somebody waits here. */
  async next(): Promise<Step> {
    if (this.#failure && !calls.has(this.#id)) throw this.#failure.error;
    waitingCalls++;
    this.#worker.ref();
    try {
      return await new Promise<Step>((resolve, reject) => {
        this.#waiter = { resolve, reject };
        this.#post({ kind: "pull", call: this.#id });
      });
    } finally {
      this.#waiter = undefined;
      if (--waitingCalls === 0) worker?.unref();
    }
  }

  /** Tells the engine to stop. A waiter hears of it once the engine has cleaned up. */
  cancel(error: unknown): void {
    if (!calls.has(this.#id)) return;
    this.#failure ??= { error };
    this.#post({ kind: "cancel", call: this.#id });
    if (!this.#waiter) calls.delete(this.#id);
  }

  lose(error: unknown): void {
    this.#failure ??= { error };
    calls.delete(this.#id);
    this.#waiter?.reject(this.#failure.error);
  }

  receive(message: FromEngine): void {
    if (message.kind === "ask") {
      if (!this.#failure) this.#answer(message.id, message.question).catch((error: unknown) => this.cancel(error));
    } else if (message.kind === "failure" || this.#failure) {
      this.lose(message.kind === "failure" ? fromThrown(message.error) : undefined);
    } else {
      if (message.done) calls.delete(this.#id);
      this.#waiter?.resolve(message);
    }
  }

  async #answer(id: number, question: Question): Promise<void> {
    const { source, sink, rank, onRead } = this.#services as Caller;
    if (question.name === "rank")
      return this.#post({ kind: "answer", call: this.#id, question: id, value: await rank(question.repositories) });
    let bytes: Uint8Array<ArrayBuffer> | undefined;
    if (question.name === "read")
      bytes = transferable(await source.read(question.digest, question.offset, question.length));
    else if (question.name === "put") await sink.put(question.digest, question.bytes);
    else onRead?.();
    this.#post({ kind: "answer", call: this.#id, question: id, value: bytes }, bytes ? [bytes.buffer] : []);
  }

  #post(message: ToEngine, transfer: ArrayBuffer[] = []): void {
    this.#worker.postMessage(message, transfer);
  }
}

export async function callEngine<Name extends keyof Operations>(
  operation: Name,
  input: Input<Name>,
  services: Services = {},
): Promise<Awaited<Output<Name>>> {
  const { signal } = services;
  signal?.throwIfAborted();
  const call = new Call(operation, input, services);
  const abort = () => call.cancel(signal?.reason);
  signal?.addEventListener("abort", abort);
  try {
    return (await call.next()).value as Awaited<Output<Name>>;
  } finally {
    signal?.removeEventListener("abort", abort);
  }
}

/** Frees the engine's side of a stream that was dropped half-way without being closed. */
const abandoned = new FinalizationRegistry<Call>((call) => call.cancel(undefined));

type Yielded<Name extends keyof Operations> = Output<Name> extends AsyncIterable<infer Value> ? Value : never;

/** The engine works out each value only when it is asked for. */
export async function* streamFromEngine<Name extends keyof Operations>(
  operation: Name,
  input: Input<Name>,
  services: Services,
): AsyncGenerator<Yielded<Name>> {
  const stream = { call: new Call(operation, input, services) };
  abandoned.register(stream, stream.call);
  try {
    for (let step = await stream.call.next(); !step.done; step = await stream.call.next()) {
      yield step.value as Yielded<Name>;
    }
  } finally {
    stream.call.cancel(undefined);
  }
}
