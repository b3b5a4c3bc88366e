// What a Messages request would have the provider do.
import { isJsonObject, type JsonObject } from "../../platform/json.js";
import type { ProviderFeature, RequestFacts } from "./upstream.js";

/** The caller runs these, or they only look through the request's own tools. Any other type counts as the provider's. */
const HARMLESS_TOOL = /^(custom$|(bash|text_editor|memory|computer|browser_toolset|tool_search_tool|wait)_)/;
const INLINE_SOURCES = ["base64", "text", "content"];
const STORED_STATE = ["container", "thread"];

function objectsIn(value: unknown): JsonObject[] {
  return (Array.isArray(value) ? value : [value]).filter(isJsonObject);
}

function* toolFeatures({ type }: JsonObject): Generator<ProviderFeature> {
  if (type === undefined || type === null || (typeof type === "string" && HARMLESS_TOOL.test(type))) return;
  const name = typeof type === "string" ? type : "of an unknown type";
  yield {
    kind: name.startsWith("web_") ? "fetch" : name.startsWith("mcp") ? "mcp" : "other",
    name: `the tool ${name}`,
  };
}

/** Looks at every depth, since sources sit in tool results and in documents, and tools can be added by a message. */
function* contentFeatures(value: unknown, models: unknown[]): Generator<ProviderFeature> {
  if (Array.isArray(value)) for (const item of value) yield* contentFeatures(item, models);
  if (!isJsonObject(value)) return;
  const { source, definition } = value;
  if (isJsonObject(source) && !INLINE_SOURCES.includes(source.type as string)) {
    yield source.type === "url" ? { kind: "fetch", name: "a URL source" } : { kind: "other", name: "a stored file" };
  }
  if (value.type === "container_upload") yield { kind: "other", name: "a stored file" };
  if (isJsonObject(definition)) {
    yield* toolFeatures(definition);
    if (definition.model !== undefined) models.push(definition.model);
  }
  for (const [key, inner] of Object.entries(value)) {
    // These are the model's own JSON and a tool's schema, which the provider does not act on.
    if (key !== "input" && key !== "input_schema") yield* contentFeatures(inner, models);
  }
}

export function inspectMessages(body: JsonObject): RequestFacts {
  const tools = objectsIn(body.tools);
  const models = [body.model, ...tools.flatMap(({ model }) => model ?? [])];
  if (body.fallbacks) models.push(...[body.fallbacks].flat().map((next) => (isJsonObject(next) ? next.model : next)));
  const features = [
    ...tools.flatMap((tool) => [...toolFeatures(tool)]),
    ...contentFeatures([body.system, body.messages], models),
    ...STORED_STATE.filter((key) => body[key]).map((key): ProviderFeature => ({ kind: "other", name: `a ${key}` })),
  ];
  if (objectsIn(body.mcp_servers).length > 0) features.push({ kind: "mcp", name: "mcp_servers" });
  return { models, features };
}
