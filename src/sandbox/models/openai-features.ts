// What a Responses request would have the provider do.
import { isJsonObject, type JsonObject } from "../../platform/json.js";
import type { ProviderFeature, RequestFacts } from "./upstream.js";

/** The caller runs these, or they only group and look through the request's own tools. */
const HARMLESS_TOOLS: unknown[] = ["function", "custom", "namespace", "tool_search", "local_shell", "apply_patch"];

/** These reach what the key's account has stored, or go on working, unmetered, once the request has ended. */
const STORED_STATE = ["previous_response_id", "conversation", "prompt", "background"];

function* toolFeatures({ type }: JsonObject): Generator<ProviderFeature> {
  if (HARMLESS_TOOLS.includes(type)) return;
  const name = typeof type === "string" ? type : "of an unknown type";
  yield { kind: name.startsWith("web_") ? "fetch" : name === "mcp" ? "mcp" : "other", name: `the tool ${name}` };
}

/** Looks at every depth, since tools are also listed in namespaces and in input items, and files in tool results. */
function* features(value: unknown): Generator<ProviderFeature> {
  if (Array.isArray(value)) for (const item of value) yield* features(item);
  if (!isJsonObject(value)) return;
  for (const tool of [value.tools].flat().filter(isJsonObject)) yield* toolFeatures(tool);
  for (const url of [value.image_url, value.file_url, value.audio_url]) {
    if (url && !(typeof url === "string" && url.startsWith("data:"))) yield { kind: "fetch", name: "a URL source" };
  }
  if (value.file_id) yield { kind: "other", name: "a stored file" };
  for (const [key, inner] of Object.entries(value)) {
    // These are the model's own JSON and schemas, which the provider does not act on.
    if (!["arguments", "parameters", "output_schema"].includes(key)) yield* features(inner);
  }
}

/** The type of a reference may be left out. */
function isReference({ type, id, role }: JsonObject): boolean {
  return type === "item_reference" || (!type && !role && Boolean(id));
}

export function inspectResponses(body: JsonObject): RequestFacts {
  const { model, tools, input } = body;
  const stored = STORED_STATE.filter((key) => body[key]).map((key) => `the field ${key}`);
  if ([input].flat().filter(isJsonObject).some(isReference)) stored.push("a stored item");
  return {
    models: [model],
    features: [...features({ tools, input }), ...stored.map((name): ProviderFeature => ({ kind: "other", name }))],
  };
}
