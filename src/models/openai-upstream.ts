import { isJsonObject, type JsonObject } from "../json.js";
import { fetchModel } from "./fetch-model.js";
import type { OpenAIEndpoint } from "./openai.js";
import { inspectResponses } from "./openai-features.js";
import type { Upstream } from "./upstream.js";

function count(value: unknown): number {
  return typeof value === "number" && value > 0 ? value : 0;
}

/** OpenAI counts cached tokens as part of the input, and a run's usage counts them apart. */
function readUsage(payload: JsonObject): ReturnType<Upstream["readUsage"]> {
  const { usage } = isJsonObject(payload.response) ? payload.response : payload;
  if (!isJsonObject(usage)) return undefined;
  const details = isJsonObject(usage.input_tokens_details) ? usage.input_tokens_details : {};
  const [read, written] = [count(details.cached_tokens), count(details.cache_write_tokens)];
  return {
    input_tokens: count(usage.input_tokens) - read - written,
    output_tokens: usage.output_tokens,
    cache_read_input_tokens: read,
    cache_creation_input_tokens: written,
  };
}

/** OpenAI's Responses API, or another that speaks it. */
export function openAIUpstream({ model, url, apiKey }: OpenAIEndpoint): Upstream {
  return {
    origin: url.origin,
    model,
    requestHeaders:
      /^(accept|user-agent|originator|(session|thread|x-client-request)-id|x-codex-.+|x-openai-(subagent|internal-codex-responses-lite))$/,
    responseHeaders: /^(retry-after(-ms)?|x-request-id|openai-model|x-reasoning-included|x-codex-turn-state)$/,
    serves: (target) => target === "/v1/responses",
    inspect: ({ body }) => inspectResponses(body),
    send: ({ headers, body }, signal) =>
      fetchModel(url, {
        method: "POST",
        headers: { ...headers, "content-type": "application/json", authorization: `Bearer ${apiKey}` },
        body: JSON.stringify(body),
        signal,
      }),
    readUsage,
    errorBody: (status, message) => ({
      error: { type: status < 500 ? "invalid_request_error" : "server_error", message },
    }),
  };
}
