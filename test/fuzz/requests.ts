import type { DescribedOperation } from "../../src/http/openapi/document.js";
import type { Values } from "./values.js";

export interface Endpoint extends DescribedOperation {
  method: string;
  path: string;
}

export interface FuzzRequest {
  method: string;
  address: string;
  headers: Record<string, string>;
  body?: string;
}

/** Each is refused before any name is looked up. */
const BAD_WEBHOOKS = ["", "no address", "/path", "mailto:", "http://", "\0", 7];
const COMMANDS = ["true", "ls", "false", "", "\0"];
const BROKEN_BODIES = ["", "{", "null", "[]", "0", '"a"', '{"a":1e999}', "[".repeat(1000), "\ufeff{}"];

function inAddress(value: unknown): string {
  const text = typeof value === "string" ? value : JSON.stringify(value);
  // Half a surrogate pair has no UTF-8, so it goes as bytes that are not UTF-8.
  return text.isWellFormed() ? encodeURIComponent(text) : "%ED%A0%80";
}

/** No text of the fuzzer's is ever called as an address or run as a command. */
function toBody(value: unknown, values: Values, webhook: string): string {
  return JSON.stringify(value, (key, inner) => {
    if (key === "webhook") return values.chance(70) ? webhook : values.pick(BAD_WEBHOOKS);
    return key === "command" && typeof inner === "string"
      ? values.pick(values.wildness || values.focus ? COMMANDS : ["true"])
      : inner;
  });
}

export function makeRequest(endpoint: Endpoint, values: Values, webhook: string): FuzzRequest {
  let { path } = endpoint;
  const query: string[] = [];
  const headers: Record<string, string> = {};
  for (const { name, in: place, required, schema } of endpoint.parameters) {
    if (!required && !values.includes(name)) continue;
    const value = values.of(schema, name);
    if (place === "path") path = path.replace(`{${name}}`, inAddress(value).replace(/^\.{0,2}$/, "-"));
    else if (place === "header") headers[name] = inAddress(value).slice(0, 1000);
    else query.push(...[value].flat().map((item) => `${name}=${inAddress(item)}`));
  }
  const schema = endpoint.requestBody?.content["application/json"]?.schema;
  const broken = values.chance(values.wildness / 8);
  return {
    method: endpoint.method.toUpperCase(),
    address: query.length > 0 ? `${path}?${query.join("&")}` : path,
    headers,
    body: schema && (broken ? values.pick(BROKEN_BODIES) : toBody(values.of(schema), values, webhook)),
  };
}
