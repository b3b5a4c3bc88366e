// The engine's end of the protocol.
import type { MessagePort } from "node:worker_threads";
import { type Operations, operations } from "./operations.js";
import {
  type Answer,
  type Caller,
  type FromEngine,
  type Question,
  type ToEngine,
  toThrown,
  transferable,
} from "./protocol.js";

type Operation = (input: unknown, caller: Caller) => Promise<unknown> | AsyncGenerator<unknown>;

/** An operation that waits keeps what it last gave. Sending that very buffer, and not a copy, frees it. */
function handOver(bytes: Uint8Array): Uint8Array<ArrayBuffer> {
  return bytes.length === bytes.buffer.byteLength ? new Uint8Array(bytes.buffer as ArrayBuffer) : transferable(bytes);
}

class ServedCall {
  readonly #port: MessagePort;
  readonly #id: number;
  readonly #controller = new AbortController();
  readonly #questions = new Map<number, { resolve(value: Answer): void; reject(error: unknown): void }>();
  readonly #start: () => ReturnType<Operation>;
  #work: ReturnType<Operation> | undefined;
  #lastQuestion = 0;

  constructor(port: MessagePort, id: number, operation: Operation, input: unknown) {
    this.#port = port;
    this.#id = id;
    this.#start = () =>
      operation(input, {
        source: { read: (digest, offset, length) => this.#ask({ name: "read", digest, offset, length }) },
        sink: { put: async (digest, bytes) => void (await this.#ask({ name: "put", digest, bytes })) },
        rank: (repositories) => this.#ask({ name: "rank", repositories }),
        onRead: () => this.#post({ kind: "ask", call: id, id: 0, question: { name: "onRead" } }),
        signal: this.#controller.signal,
      });
  }

  /** Works out the next result. Returns whether the call is over. */
  async pull(): Promise<boolean> {
    const call = this.#id;
    try {
      this.#work ??= this.#start();
      const step = this.#work instanceof Promise ? { done: true, value: await this.#work } : await this.#work.next();
      const bytes = step.value instanceof Uint8Array ? handOver(step.value) : undefined;
      const done = step.done === true;
      this.#post({ kind: "result", call, done, value: bytes ?? step.value }, bytes);
      return done;
    } catch (error) {
      this.cancel();
      this.#post({ kind: "failure", call, error: toThrown(error) });
      return true;
    }
  }

  answer(question: number, value: Answer): void {
    this.#questions.get(question)?.resolve(value);
    this.#questions.delete(question);
  }

  cancel(): void {
    this.#controller.abort();
    for (const { reject } of this.#questions.values()) reject(this.#controller.signal.reason);
    this.#questions.clear();
    // The caller has its reason already, so a failure to wind the stream down adds nothing.
    if (this.#work && !(this.#work instanceof Promise)) this.#work.return(undefined).catch(() => {});
  }

  async #ask<Value extends Answer>(question: Question): Promise<Value> {
    this.#controller.signal.throwIfAborted();
    const id = ++this.#lastQuestion;
    // A pack has memory of its own, which the engine gives up.
    this.#post({ kind: "ask", call: this.#id, id, question }, question.name === "put" ? question.bytes : undefined);
    return (await new Promise<Answer>((resolve, reject) => this.#questions.set(id, { resolve, reject }))) as Value;
  }

  #post(message: FromEngine, bytes?: Uint8Array): void {
    this.#port.postMessage(message, bytes ? [bytes.buffer as ArrayBuffer] : []);
  }
}

export function serveEngine(port: MessagePort): void {
  const calls = new Map<number, ServedCall>();
  port.on("message", async (message: ToEngine) => {
    const call = calls.get(message.call);
    if (message.kind === "start") {
      const operation = operations[message.operation as keyof Operations] as Operation;
      calls.set(message.call, new ServedCall(port, message.call, operation, message.input));
    } else if (message.kind === "answer") {
      call?.answer(message.question, message.value);
    } else if (message.kind === "cancel") {
      calls.delete(message.call);
      call?.cancel();
    } else if (await call?.pull()) {
      calls.delete(message.call);
    }
  });
}
