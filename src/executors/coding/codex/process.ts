import { AttemptLost, TidemarkError } from "../../../errors.js";
import { isJsonObject, type JsonObject } from "../../../json.js";
import { type Deferred, deferred } from "../../../lifecycle/latch.js";
import type { SandboxedProcess } from "../../../sandbox/sandbox.js";
import { outputLimitError } from "../harness.js";
import { parseObject, toCodexJson } from "./items.js";

const MAX_LINE_BYTES = 32 * 1024 ** 2;
const METHOD_NOT_FOUND = -32_601;

export function harnessFailed(problem: string): TidemarkError {
  return new TidemarkError("HarnessFailed", "failed", problem);
}

async function* lines({ stdio }: SandboxedProcess, maxBytes: number): AsyncGenerator<string> {
  let pieces: Buffer[] = [];
  let [total, length] = [0, 0];
  for await (let chunk of stdio.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
    total += chunk.length;
    if (total > maxBytes) throw outputLimitError(maxBytes);
    for (let end = chunk.indexOf(10); end >= 0; end = chunk.indexOf(10)) {
      yield Buffer.concat([...pieces, chunk.subarray(0, end)]).toString();
      [pieces, length, chunk] = [[], 0, chunk.subarray(end + 1)];
    }
    pieces.push(chunk);
    length += chunk.length;
    if (length > MAX_LINE_BYTES) {
      throw new TidemarkError("OutputLimitExceeded", "failed", "Codex sent a message of over 32 MiB.");
    }
  }
}

/** Speaks the app server's protocol, one JSON message a line, to a program in a sandbox. */
export class CodexProcess {
  /** Rejects, with the cause, once the program has ended. */
  readonly ended: Promise<never>;
  readonly #calls = new Map<unknown, Deferred<JsonObject>>();

  constructor(
    private readonly child: SandboxedProcess,
    maxOutputBytes: number,
    private readonly onNotification: (method: string, params: JsonObject) => void,
  ) {
    this.ended = this.#read(maxOutputBytes);
    this.ended.catch(() => {});
  }

  async call(method: string, params: JsonObject): Promise<unknown> {
    const id = this.#calls.size;
    const reply = deferred<JsonObject>();
    this.#calls.set(id, reply);
    this.#send({ id, method, params });
    const { result, error } = await Promise.race([reply.promise, this.ended]);
    if (isJsonObject(error)) throw harnessFailed(`Codex refused ${method}: ${String(error.message).slice(0, 2000)}`);
    return result;
  }

  notify(method: string): void {
    this.#send({ method });
  }

  /** Asks it to exit. */
  close(): void {
    this.child.stdio.end();
  }

  kill(): void {
    this.child.stdio.destroy();
  }

  #send(message: JsonObject): void {
    if (this.child.stdio.writable) this.child.stdio.write(`${toCodexJson(message)}\n`);
  }

  async #read(maxOutputBytes: number): Promise<never> {
    for await (const line of lines(this.child, maxOutputBytes)) {
      const message = parseObject(line);
      if (!message) throw harnessFailed(`Codex sent something that is not a message: ${line.slice(0, 200)}`);
      const { id, method, params } = message;
      if (typeof method !== "string") this.#calls.get(id)?.resolve(message);
      else if (id !== undefined) this.#send({ id, error: { code: METHOD_NOT_FOUND, message: "Nobody can be asked." } });
      else if (isJsonObject(params)) this.onNotification(method, params);
    }
    const { signal, stderr } = await this.child.exit;
    if (signal) throw new AttemptLost(`Codex was ended by ${signal}.`);
    throw harnessFailed(`Codex ended without a result. ${stderr.trim()}`);
  }
}
