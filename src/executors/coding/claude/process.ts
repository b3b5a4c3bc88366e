import { EventEmitter } from "node:events";
import { PassThrough, type Writable } from "node:stream";
import type { SpawnedProcess } from "@anthropic-ai/claude-agent-sdk";
import { TidemarkError } from "../../../errors.js";
import type { Exit } from "../../../guest/protocol.js";
import { deferred } from "../../../lifecycle/latch.js";
import type { SandboxedProcess } from "../../../sandbox/sandbox.js";
import { outputLimitError } from "../harness.js";

/** The SDK holds each line in memory until it ends. */
const MAX_LINE_BYTES = 32 * 1024 ** 2;

/** Shows a program in a sandbox to the SDK as the child process that it expects. */
export class ClaudeProcess extends EventEmitter implements SpawnedProcess {
  readonly stdin: Writable = new PassThrough();
  readonly stdout = new PassThrough();
  killed = false;
  exitCode: number | null = null;
  signalCode: NodeJS.Signals | null = null;
  readonly #ended = deferred<Exit>();

  constructor(
    private readonly child: SandboxedProcess,
    maxOutputBytes: number,
  ) {
    super();
    const { stdio, exit } = child;
    let total = 0;
    let line = 0;
    stdio.on("data", (chunk: Buffer) => {
      total += chunk.length;
      const lastBreak = chunk.lastIndexOf(10);
      line = lastBreak < 0 ? line + chunk.length : chunk.length - lastBreak;
      if (total > maxOutputBytes) stdio.destroy(outputLimitError(maxOutputBytes));
      if (line > MAX_LINE_BYTES) {
        stdio.destroy(new TidemarkError("OutputLimitExceeded", "failed", "Claude Code sent a message of over 32 MiB."));
      }
    });
    this.stdin.pipe(stdio).pipe(this.stdout);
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
        this.stdout.end();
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
}
