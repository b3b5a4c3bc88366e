import type { Anthropic, APIError } from "@anthropic-ai/sdk";
import { TidemarkError } from "../../platform/errors.js";
import type { JsonObject } from "../../platform/json.js";
import { type Log, SILENT } from "../../platform/lifecycle/log.js";
import { retry } from "../../platform/lifecycle/retry.js";
import type { TokenAccount } from "./access.js";
import { DEFAULT_RETRIES } from "./claude.js";
import { type ClaudeEndpoint, type ClaudeSdk, claudeEndpoint } from "./claude-endpoint.js";
import { withoutWindow } from "./claude-ids.js";
import { rootCause } from "./fetch-model.js";
import { modelError } from "./refusals.js";
import { readClaudeUsage } from "./reported-usage.js";
import { samplingOf, versionHeader, withSampling } from "./sampling.js";
import type { ClaudeModel } from "./settings.js";
import { estimatePrompt } from "./token-estimates.js";
import { TokenMeter } from "./token-meter.js";

const DEFAULT_MAX_TOKENS = 16_000;
const TIMEOUT_MS = 10 * 60_000;
const PASSING_ERRORS = ["overloaded_error", "rate_limit_error", "api_error"];
/** The API answers these with HTTP 200 and whatever had been written, which may be half of a tool call. */
const BROKEN_OFF: Partial<Record<Anthropic.StopReason, string>> = {
  refusal: "The model declined to answer.",
  model_context_window_exceeded: "The model's reply was cut off, since its context window is full.",
};

/** A Messages request without what the model setting supplies. Newer models refuse a forced `tool_choice`. */
type ClaudeRequest = Omit<Anthropic.MessageCreateParamsNonStreaming, "model" | "max_tokens" | "stream"> & {
  /** The default is 16,000, thinking included. */
  max_tokens?: number;
};

interface CallOptions {
  signal?: AbortSignal;
  /** With it the reply is streamed. */
  onEvent?(event: Anthropic.MessageStreamEvent): void;
  /** Is asked before the call, and gets its tokens. */
  account?: TokenAccount;
}

export interface ClaudeReply {
  /** Send its `content` back unchanged as the assistant's turn, so that thinking blocks keep their signatures. */
  message: Anthropic.Message;
  text: string;
  toolCalls: { id: string; name: string; input: unknown }[];
  /** In the provider's spelling. */
  model: string;
}

function toReply(message: Anthropic.Message, model: string): ClaudeReply {
  const calls = message.content.filter((block) => block.type === "tool_use");
  return {
    message,
    model,
    text: message.content.map((block) => (block.type === "text" ? block.text : "")).join(""),
    toolCalls: calls.map(({ id, name, input }) => ({ id, name, input })),
  };
}

function toModelError(error: unknown, { baseUrl }: ClaudeEndpoint): TidemarkError {
  if (error instanceof TidemarkError) return error;
  const { status, apiMessage, message } = error as APIError;
  const text = status
    ? `The model request failed with HTTP ${status}: ${apiMessage ?? message}`
    : `The model request to ${baseUrl.origin} failed: ${rootCause(error)}`;
  return modelError(text, status);
}

/** Calls Claude from the host, on any provider. Making one needs no key: a call without one throws. */
export class ClaudeClient {
  #endpoint: ClaudeEndpoint | undefined;

  constructor(
    private readonly setting: ClaudeModel,
    private readonly env: NodeJS.ProcessEnv,
    private readonly log: Log = SILENT,
  ) {}

  /** Throws `ModelNotConfigured` when the key or another needed setting is missing. */
  check(): ClaudeEndpoint {
    this.#endpoint ??= claudeEndpoint(this.setting, this.env);
    return this.#endpoint;
  }

  /**
   * One Messages call, tried again after a rate limit or an overload. Throws `ModelNotConfigured`, `ModelError`,
   * `TokenBudgetExceeded` or the signal's reason.
   */
  async call(request: ClaudeRequest, options: CallOptions = {}): Promise<ClaudeReply> {
    const { signal, account } = options;
    const endpoint = this.check();
    const model = withoutWindow(endpoint.model);
    const sdk = await endpoint.connect();
    await account?.admit({ model, reply: true });
    const body = { max_tokens: DEFAULT_MAX_TOKENS, ...samplingOf(this.setting), ...request, model };
    try {
      const reply = toReply(await withSampling(body, this.log, (sent) => this.#send(sdk, sent, options)), model);
      const problem = BROKEN_OFF[reply.message.stop_reason ?? "end_turn"];
      if (problem) throw new TidemarkError("ModelError", "failed", problem);
      return reply;
    } catch (error) {
      signal?.throwIfAborted();
      if (!(error as APIError).status) endpoint.disconnect();
      throw toModelError(error, endpoint);
    } finally {
      await account?.settle();
    }
  }

  async #send(sdk: ClaudeSdk, sent: JsonObject, { signal, onEvent, account }: CallOptions): Promise<Anthropic.Message> {
    const body = sent as unknown as Anthropic.MessageCreateParamsNonStreaming;
    const { provider = "anthropic", maxRetries = DEFAULT_RETRIES } = this.setting;
    const options = { signal, maxRetries, timeout: TIMEOUT_MS, headers: versionHeader(provider, sent) };
    const metered = async (
      ask: (read: (payload: object) => void) => Promise<Anthropic.Message>,
    ): Promise<Anthropic.Message> => {
      const planned = { model: body.model, reply: true };
      const meter = account && new TokenMeter(account, planned, readClaudeUsage, () => estimatePrompt(sent));
      let answered = false;
      try {
        return await ask((payload) => {
          answered = true;
          meter?.read(payload as JsonObject);
        });
      } finally {
        // A request that the provider refused, or that never reached it, is not billed.
        if (answered || signal?.aborted) meter?.cutOff();
      }
    };
    if (!onEvent) {
      return metered(async (read) => {
        const message = await sdk.messages.create(body, options);
        read(message);
        return message;
      });
    }
    let begun = false;
    const streamOnce = (): Promise<Anthropic.Message> => {
      let opening: Anthropic.RawMessageStartEvent | undefined;
      const stream = sdk.messages.stream(body, options).on("streamEvent", (event) => {
        if (event.type === "message_start") {
          opening = structuredClone(event);
          return;
        }
        if (opening && !begun) onEvent(opening);
        begun = true;
        onEvent(event);
      });
      return metered((read) => stream.on("streamEvent", read).finalMessage());
    };
    // The SDK tries again only before a stream begins. An overload can also come right after its opening event.
    return retry(streamOnce, {
      when: (error) => {
        const { status, type } = error as APIError;
        return !begun && !status && PASSING_ERRORS.includes(type ?? "");
      },
      tries: maxRetries + 1,
      delayMs: (failures) => Math.min(500 * 2 ** (failures - 1), 8000),
      signal,
    });
  }
}
