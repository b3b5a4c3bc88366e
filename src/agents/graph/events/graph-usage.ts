import type { CallbackHandlerMethods } from "@langchain/core/callbacks/base";
import type { ChatGeneration, LLMResult } from "@langchain/core/outputs";
import { v5 as uuidV5 } from "uuid";
import { isJsonObject, type JsonObject } from "../../../platform/json.js";
import type { Spending } from "../../../sandbox/models/access.js";
import { withCacheApart } from "../../../sandbox/models/tokens.js";

function fieldsOf(value: unknown): JsonObject {
  return isJsonObject(value) ? value : {};
}

/**
 * Puts the tokens that a graph reports into the ledger. A LangChain model tells of its call as that ends, even if the
 * node then fails or hides the reply. A node that calls a model in another way can return a message with its usage.
 */
export class GraphUsage {
  /** Who told of each message first. */
  readonly #reported = new Map<string, "model" | "node">();
  /** The model that each call under way has asked for. */
  readonly #asked = new Map<string, unknown>();

  constructor(
    private readonly spending: Spending,
    private readonly threadId: string,
  ) {}

  readonly callbacks: CallbackHandlerMethods & JsonObject = {
    name: "tidemark_usage",
    awaitHandlers: true,
    ignoreChain: true,
    handleChatModelStart: (_model, _messages, runId, _parent, _extra, _tags, metadata) => {
      this.#asked.set(runId, metadata?.ls_model_name);
    },
    handleLLMError: (_error, runId) => void this.#asked.delete(runId),
    handleLLMEnd: (result, runId) => this.#modelReplied(result, runId),
  };

  messageFinished(messageId: string, usage: unknown, responseMetadata: unknown): void {
    if (!isJsonObject(usage) || this.#reported.has(messageId)) return;
    this.#reported.set(messageId, "node");
    this.#record(messageId, usage, responseMetadata);
  }

  #modelReplied({ generations }: LLMResult, runId: string): void {
    const asked = this.#asked.get(runId);
    this.#asked.delete(runId);
    // Each of several choices carries the usage of the whole call.
    const message = fieldsOf((generations[0]?.[0] as ChatGeneration | undefined)?.message);
    const messageId = String(message.id ?? `run-${runId}`);
    const ids = [`run-${runId}`, messageId];
    if (!isJsonObject(message.usage_metadata) || ids.some((id) => this.#reported.get(id) === "node")) return;
    // An endpoint may give one id to several replies, and each is paid for.
    const name = this.#reported.has(messageId) ? runId : messageId;
    for (const id of ids) this.#reported.set(id, "model");
    this.#record(name, message.usage_metadata, message.response_metadata, asked);
  }

  #record(messageId: string, usage: JsonObject, responseMetadata: unknown, asked?: unknown): void {
    const { model_name, model } = fieldsOf(responseMetadata);
    const [named = null, servedBy] = [asked, model_name, model].filter((id) => typeof id === "string");
    const details = fieldsOf(usage.input_token_details);
    const tokens = withCacheApart(usage.input_tokens, usage.output_tokens, details.cache_read, details.cache_creation);
    if (!Object.values(tokens).some(Boolean)) return;
    const uses = [{ ...tokens, model: named, servedBy }];
    // A later run of the thread may return this message again, and the ledger takes each id once.
    const name = JSON.stringify([this.threadId, messageId, usage.input_tokens, usage.output_tokens]);
    this.spending.record({ id: uuidV5(name, uuidV5.URL), uses, basis: "counted", source: "graph", reply: false }, true);
    void this.spending.settle();
  }
}
