import type { Anthropic } from "@anthropic-ai/sdk";
import { TidemarkError } from "../../errors.js";
import { type CodingValues, Conversation, type Message, type ToolCall } from "../../executors/coding/conversation.js";
import type { TokenAccount } from "../../models/access.js";
import type { ClaudeClient } from "../../models/claude-client.js";
import type { Attempt, Completed, NewState } from "../../runs/executor.js";
import { ReplyStream } from "./reply-stream.js";
import type { Toolbox } from "./toolbox.js";
import { toTranscript } from "./transcript.js";

/** With the history's own limit, this keeps a request within the model's window. */
const MAX_TURN_CHARACTERS = 400_000;

/** What a step's checkpoint holds beside the messages. */
interface Progress {
  /** How many times the model has replied in this run. */
  step: number;
  /** The index of the run's first message. */
  turnStart: number;
  system: string;
  verbatim: Record<number, Anthropic.ContentBlockParam[]>;
}

export interface TurnParts {
  attempt: Attempt;
  toolbox: Toolbox;
  client: ClaudeClient;
  account: TokenAccount;
  system: string;
  maxSteps: number;
}

/** A manager's run: the model replies, its tools are called, and so on until it calls none. */
export class ManagerTurn {
  readonly #conversation: Conversation;
  readonly #messages: Message[];
  readonly #progress: Progress;

  constructor(private readonly parts: TurnParts) {
    const { attempt, system } = parts;
    const { values, native } = attempt.base?.state ?? {};
    this.#messages = [...((values as Partial<CodingValues> | undefined)?.messages ?? [])];
    this.#conversation = new Conversation({ messages: this.#messages }, (event) => attempt.emit(event));
    this.#progress = attempt.continuing
      ? structuredClone(native as Progress)
      : { step: 0, turnStart: 0, system, verbatim: {} };
  }

  async run(input: Message[]): Promise<Completed> {
    const { attempt } = this.parts;
    if (!attempt.continuing) await this.#begin(input);
    for (;;) {
      if (this.#unanswered().length > 0) await this.#callTools();
      await this.#askModel();
      if (this.#unanswered().length === 0) return attempt.complete({ ...this.#state(), tasks: [], native: null });
      // The calls are stored before any is made, so another attempt makes the same ones and finds their results.
      await this.#checkpoint("tools");
    }
  }

  /** Calls that an earlier run left are answered and never made: they were asked for under that run's authority. */
  async #begin(input: Message[]): Promise<void> {
    const { attempt, toolbox } = this.parts;
    const { base } = attempt;
    const step = (base?.state.native as Progress | null | undefined)?.step;
    for (const [index, { id }] of this.#unanswered().entries()) {
      const made = base && step ? await toolbox.recorded({ runId: base.checkpoint.runId, step, index }) : undefined;
      await this.#conversation.toolEnded(id, made?.content ?? "The run ended before this call did.", !made, []);
    }
    this.#progress.turnStart = this.#messages.length;
    this.#messages.push(...input);
    await this.#conversation.publish();
  }

  #unanswered(): ToolCall[] {
    const last = this.#messages.at(-1);
    return last?.type === "ai" ? last.tool_calls : [];
  }

  async #callTools(): Promise<void> {
    const { attempt, toolbox } = this.parts;
    for (const [index, call] of this.#unanswered().entries()) {
      const { content, failed } = await toolbox.call(call, { runId: attempt.runId, step: this.#progress.step, index });
      await this.#conversation.toolEnded(call.id, content, failed, []);
    }
    await this.#checkpoint("agent");
  }

  async #askModel(): Promise<void> {
    const { attempt, client, account, toolbox, maxSteps } = this.parts;
    const { step, system, turnStart, verbatim } = this.#progress;
    if (step >= maxSteps) {
      const message = `The manager had not finished after ${maxSteps} steps. Ask for less, or raise company.maxSteps.`;
      throw new TidemarkError("StepLimitExceeded", "failed", message);
    }
    if (JSON.stringify(this.#messages.slice(turnStart)).length > MAX_TURN_CHARACTERS) {
      const message = `The run's messages and tool results are over the limit of ${MAX_TURN_CHARACTERS} characters. Ask for less.`;
      throw new TidemarkError("OutputLimitExceeded", "failed", message);
    }
    const tools = toolbox.offered().map(({ name, description, inputSchema }) => {
      return { name, description, input_schema: { ...inputSchema, type: "object" as const } };
    });
    const index = this.#messages.length;
    const stream = new ReplyStream(this.#conversation);
    const { message, model, costUsd } = await client.call(
      { system, tools, messages: toTranscript(this.#messages, turnStart, verbatim) },
      { signal: attempt.signal, account, onEvent: (event) => stream.add(event) },
    );
    attempt.report({ model, usage: costUsd === undefined ? {} : { cost_usd: costUsd } });
    await stream.end();
    if (message.stop_reason === "max_tokens") {
      throw new TidemarkError("OutputLimitExceeded", "failed", "The model's reply was cut off at its token limit.");
    }
    this.#progress.step++;
    verbatim[index] = message.content as Anthropic.ContentBlockParam[];
  }

  #state(): Omit<NewState, "tasks"> {
    return { values: { messages: [...this.#messages] }, native: structuredClone(this.#progress) };
  }

  #checkpoint(next: string): Promise<void> {
    const { attempt } = this.parts;
    const state = { ...this.#state(), tasks: [{ id: attempt.runId, name: next, interrupts: [] }] };
    return attempt.step(async () => state, { durability: "sync" });
  }
}
