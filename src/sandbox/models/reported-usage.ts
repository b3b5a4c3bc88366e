// Reads what each vendor's responses say that a request has used.
import { isJsonObject, type JsonObject } from "../../platform/json.js";
import { type ModelUse, toCount, withCacheApart } from "./tokens.js";

/** A count that is left out is the same as before. */
export type ReportedUse = Partial<ModelUse>;

interface UsageReading {
  /** The totals so far. */
  uses: ReportedUse[];
  /** Whether these are the totals of the whole response. */
  final: boolean;
}

/** Takes a response's JSON body, or one streamed event. */
export type ReadUsage = (payload: JsonObject) => UsageReading | undefined;

const STANDARD_TIERS: unknown[] = ["default", "auto"];

function fieldsOf(value: unknown): JsonObject {
  return isJsonObject(value) ? value : {};
}

function nameIn(value: unknown): string | undefined {
  return typeof value === "string" && value !== "" ? value : undefined;
}

function claudeUse(usage: JsonObject): ReportedUse {
  return {
    input_tokens: toCount(usage.input_tokens),
    output_tokens: toCount(usage.output_tokens),
    cache_read_input_tokens: toCount(usage.cache_read_input_tokens),
    cache_creation_input_tokens: toCount(usage.cache_creation_input_tokens),
    hourWrites: toCount(fieldsOf(usage.cache_creation).ephemeral_1h_input_tokens),
    webSearches: toCount(fieldsOf(usage.server_tool_use).web_search_requests),
    tier: usage.speed === "fast" ? "fast" : undefined,
    usOnly: usage.inference_geo === "us",
  };
}

export const readClaudeUsage: ReadUsage = (payload) => {
  const opening = isJsonObject(payload.message);
  const { usage, model } = opening ? fieldsOf(payload.message) : payload;
  if (!isJsonObject(usage)) return undefined;
  const main = { ...claudeUse(usage), servedBy: nameIn(model) };
  // The totals leave out what an adviser or a summary used.
  const extra = [usage.iterations]
    .flat()
    .filter(isJsonObject)
    .filter(({ type }) => type === "advisor_message" || type === "compaction")
    .map((each) => ({ ...claudeUse(each), model: nameIn(each.model), usOnly: main.usOnly }));
  return { uses: [main, ...extra], final: !opening };
};

export const readOpenAIUsage: ReadUsage = (payload) => {
  const { usage, model, service_tier } = isJsonObject(payload.response) ? payload.response : payload;
  if (!isJsonObject(usage)) return undefined;
  const details = fieldsOf(usage.input_tokens_details);
  const use = {
    ...withCacheApart(usage.input_tokens, usage.output_tokens, details.cached_tokens, details.cache_write_tokens),
    servedBy: nameIn(model),
    tier: STANDARD_TIERS.includes(service_tier) ? undefined : nameIn(service_tier),
  };
  return { uses: [use], final: true };
};
