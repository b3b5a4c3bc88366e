import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type {
  HookInput,
  Options,
  query,
  SDKMessage,
  SDKResultMessage,
  SDKUserMessage,
} from "@anthropic-ai/claude-agent-sdk";
import { AttemptLost, messageOf, TidemarkError } from "../../errors.js";
import { abortable, deferred, Latch } from "../../lifecycle/latch.js";
import { ClaudeMessages } from "./claude-messages.js";
import { ClaudeProcess } from "./claude-process.js";
import { CUT_OFF, openingMessage, userMessage } from "./claude-prompt.js";
import type { Turn } from "./harness.js";

export interface ClaudeSession {
  session_id: string;
  /** Claude Code's running total for the session when it last exited, which is when it writes that down. */
  cost_usd: number;
}

const TRANSCRIPT_WAIT_MS = 10_000;
/** Claude Code continues an interrupted turn by itself. If a version does not, it is asked to after this long. */
const SELF_RESUME_WAIT_MS = 15_000;
const EXIT_WAIT_MS = 10_000;
/** A hook that times out lets the model go on, so this must outlast any checkpoint. */
const HOOK_TIMEOUT_SECONDS = 7 * 24 * 3600;

function failure(result: SDKResultMessage): TidemarkError | undefined {
  if (result.subtype !== "success") {
    return new TidemarkError(
      "HarnessFailed",
      "failed",
      `Claude Code stopped: ${result.errors.join(" ") || result.subtype}`,
    );
  }
  // An API error arrives with the subtype "success".
  if (!result.is_error) return undefined;
  const status = result.api_error_status ? ` with HTTP ${result.api_error_status}` : "";
  return new TidemarkError("ModelError", "failed", `The model request failed${status}: ${result.result}`);
}

/** One run of the Claude Code binary, from the prompt or from the last step to the result. */
export class ClaudeTurn {
  readonly #session: ClaudeSession;
  readonly #progress = new Latch();
  readonly #started = deferred<void>();
  readonly #result = deferred<SDKResultMessage>();
  readonly #broken = deferred<never>();
  #process: ClaudeProcess | undefined;

  constructor(private readonly turn: Turn) {
    this.#session = (turn.native as ClaudeSession | null) ?? { session_id: randomUUID(), cost_usd: 0 };
  }

  async run(start: typeof query, options: Options): Promise<ClaudeSession> {
    const { attempt } = this.turn;
    const messages = start({ prompt: this.#input(), options: this.#options(options) });
    try {
      const reading = this.#read(messages);
      const result = await abortable(
        Promise.race([this.#result.promise, reading, this.#broken.promise]),
        attempt.signal,
      );
      attempt.report({ usage: { cost_usd: Math.max(0, result.total_cost_usd - this.#session.cost_usd) } });
      const error = failure(result);
      if (error) throw error;
      // It writes the end of its transcript as it exits.
      await abortable(Promise.race([this.#process?.ended, sleep(EXIT_WAIT_MS, null, { ref: false })]), attempt.signal);
      return { ...this.#session, cost_usd: Math.max(result.total_cost_usd, this.#session.cost_usd) };
    } finally {
      this.#started.resolve();
      this.#result.reject(new Error("The turn has ended."));
      messages.close();
    }
  }

  #options(options: Options): Options {
    const { attempt, sandbox, native, prompt, maxOutputBytes } = this.turn;
    const continuing = { CLAUDE_CODE_RESUME_INTERRUPTED_TURN: "1", CLAUDE_CODE_RESUME_PROMPT: CUT_OFF };
    return {
      ...options,
      ...(native ? { resume: this.#session.session_id } : { sessionId: this.#session.session_id }),
      env: { ...options.env, ...(attempt.continuing && continuing) },
      // Otherwise a message that starts with a slash would be run as one of Claude Code's own commands.
      verbatimPrompts: prompt.trimStart().startsWith("/"),
      hooks: { PostToolBatch: [{ hooks: [(input) => this.#afterTools(input)], timeout: HOOK_TIMEOUT_SECONDS }] },
      spawnClaudeCodeProcess: ({ command, args, env }) => {
        const child = sandbox.spawn({ command, args, cwd: this.turn.cwd, env: env as Record<string, string> });
        this.#process = new ClaudeProcess(child, maxOutputBytes);
        return this.#process;
      },
    };
  }

  /** Stays open until the result, because hooks are answered on the same stream. */
  async *#input(): AsyncGenerator<SDKUserMessage> {
    if (!this.turn.attempt.continuing) {
      yield openingMessage(this.turn);
    } else if (await Promise.race([this.#started.promise, sleep(SELF_RESUME_WAIT_MS, true, { ref: false })])) {
      yield userMessage(CUT_OFF);
    }
    await this.#result.promise.catch(() => {});
  }

  /** Rejects, with the cause, if Claude Code ends without a result. */
  async #read(messages: AsyncIterable<SDKMessage>): Promise<never> {
    const { attempt, conversation } = this.turn;
    const translator = new ClaudeMessages(conversation);
    const iterator = messages[Symbol.asyncIterator]();
    let complaint = "";
    for (;;) {
      const next = await iterator.next().catch((error) => {
        complaint = messageOf(error);
      });
      if (!next || next.done) break;
      const message = next.value;
      if (message.type === "system" && message.subtype === "init") {
        if (message.session_id !== this.#session.session_id) {
          throw new TidemarkError(
            "HarnessFailed",
            "failed",
            "Claude Code started another conversation than the thread's.",
          );
        }
        attempt.report({ harness: { name: "claude", version: message.claude_code_version }, model: message.model });
        this.#started.resolve();
      }
      await translator.take(message);
      this.#progress.raise();
      if (message.type === "result") this.#result.resolve(message);
    }
    const exit = await Promise.race([this.#process?.ended, sleep(EXIT_WAIT_MS, undefined, { ref: false })]);
    if (exit?.signal) throw new AttemptLost(`Claude Code was ended by ${exit.signal}.`);
    const said = exit?.stderr.trim() || complaint;
    throw new TidemarkError("HarnessFailed", "failed", `Claude Code ended without a result. ${said}`);
  }

  /** Claude Code waits for this hook, so its files stand still. Its transcript lags, and has to catch up first. */
  async #afterTools(input: HookInput): Promise<object> {
    // A subagent's batch is in the middle of the agent's own tool call.
    if (input.hook_event_name !== "PostToolBatch" || input.agent_id) return {};
    const { sandbox, conversation, attempt } = this.turn;
    const ids = input.tool_calls.map((call) => call.tool_use_id);
    try {
      const patience = AbortSignal.timeout(TRANSCRIPT_WAIT_MS);
      const texts = ids.map((id) => `"tool_use_id":${JSON.stringify(id)}`);
      const written = await sandbox.awaitText(input.transcript_path, texts, TRANSCRIPT_WAIT_MS);
      const heard = (): boolean => ids.every((id) => conversation.hasResult(id));
      while (!heard() && !patience.aborted) await this.#progress.wait(patience);
      if (!written || !heard()) throw new AttemptLost("Claude Code did not write its tool results to its transcript.");
      attempt.signal.throwIfAborted();
      await this.turn.step(this.#session);
      return {};
    } catch (error) {
      // Claude Code goes on after a hook that throws, so this one is never answered.
      this.#broken.reject(error);
      return new Promise(() => {});
    }
  }
}
