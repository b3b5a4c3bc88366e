import { EventEmitter } from "node:events";
import { PassThrough, Readable, type Writable } from "node:stream";
import type { SpawnedProcess } from "@anthropic-ai/claude-agent-sdk";
import { deferred } from "../../platform/lifecycle/latch.js";
import type { Exit } from "../../sandbox/guest/protocol.js";
import type { SandboxedProcess } from "../../sandbox/sandbox.js";
import { JsonLines } from "../coding/json-lines.js";

/** Where Claude Code quotes whole files. The SDK would hold each line in memory, and nothing here reads these. */
const QUOTED_FILES = [
  "tool_use_result",
  "request.input.tool_calls.*.tool_response",
  "message.content.*.source",
  "message.content.*.content.*.source",
];

/** Shows a program in a sandbox to the SDK as the child process that it expects. */
export class ClaudeProcess extends EventEmitter implements SpawnedProcess {
  readonly stdin: Writable = new PassThrough();
  readonly stdout: Readable;
  killed = false;
  exitCode: number | null = null;
  signalCode: NodeJS.Signals | null = null;
  readonly #ended = deferred<Exit>();

  /** The SDK queues all that it is given, so it gets the next lines only once `caughtUp` resolves. */
  constructor(
    private readonly child: SandboxedProcess,
    caughtUp: () => Promise<unknown>,
  ) {
    super();
    const { stdio, exit } = child;
    this.stdin.pipe(stdio);
    this.stdout = Readable.from(this.#lines(caughtUp), { objectMode: false });
    const end = (code: number | null, signal: string | null): void => {
      this.exitCode = code;
      this.signalCode = signal as NodeJS.Signals | null;
      this.emit("exit", code, signal);
    };
    exit.then(
      (result) => {
        this.#ended.resolve(result);
        end(result.code, result.signal);
      },
      (error) => {
        this.#ended.reject(error);
        end(null, "SIGKILL");
      },
    );
  }

  /** Rejects with the true cause when the program was cut off, which the SDK reports only as a signal. */
  get ended(): Promise<Exit> {
    return this.#ended.promise;
  }

  kill(): boolean {
    this.killed = true;
    this.child.stdio.destroy();
    return true;
  }

  async *#lines(caughtUp: () => Promise<unknown>): AsyncGenerator<Buffer> {
    const { stdio } = this.child;
    const lines = new JsonLines("Claude Code", QUOTED_FILES);
    try {
      for await (const chunk of stdio.iterator({ destroyOnReturn: false })) {
        await caughtUp();
        yield* lines.take(chunk);
      }
    } catch (error) {
      stdio.destroy(error as Error);
    }
  }
}
