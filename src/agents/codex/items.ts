// The items of the Responses API, which Codex's requests and the model's replies are lists of.

import type { Call } from "../../client/wire/approvals.js";
import { isJsonObject, type JsonObject } from "../../platform/json.js";

export type Item = JsonObject;

/** How Codex's tools begin a result that is a failure. */
const FAILURE =
  /^(Script (failed|terminated)|Exit code: [^0]|Chunk ID: .*\n.*\nProcess exited with code [^0]|unsupported .*call|failed to parse|\w+ (verification )?failed|aborted$)/;

/** Codex refuses JSON that holds a lone surrogate. */
export function toCodexJson(value: unknown): string {
  return JSON.stringify(value, (_key, inner) => (typeof inner === "string" ? inner.toWellFormed() : inner));
}

export function parseObject(text: string | undefined): JsonObject | undefined {
  try {
    const value: unknown = JSON.parse(text ?? "");
    return isJsonObject(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

export function itemsIn(value: unknown): Item[] {
  return Array.isArray(value) ? value.filter(isJsonObject) : [];
}

/** Whether Codex would carry the item out. A kind that is not known here counts, unless the provider ran it. */
export function isCall({ type, call_id, execution }: Item): boolean {
  if (type === "local_shell_call") return true;
  return typeof type === "string" && type.endsWith("_call") && typeof call_id === "string" && execution !== "server";
}

export function isResult({ type, call_id }: Item): boolean {
  return typeof type === "string" && type.endsWith("_output") && typeof call_id === "string";
}

/** The name is the one that a script would call the tool by. */
export function nameOf({ type, name, namespace }: Item): string {
  if (typeof name !== "string") return String(type).replace(/_call$/, "");
  return typeof namespace === "string" && !["", "functions"].includes(namespace)
    ? `${namespace.replace(/__$/, "")}__${name}`
    : name;
}

/** A tool that takes plain text is shown with one argument, of this name. */
export function textArgument(tool: string): string {
  return tool === "exec" ? "code" : tool === "apply_patch" ? "patch" : "input";
}

function argumentsOf(item: Item): JsonObject {
  if (item.type === "custom_tool_call") return { [textArgument(nameOf(item))]: item.input };
  const given = item.arguments || item.action || {};
  const args = typeof given === "string" ? parseObject(given) : given;
  // Codex tells the model what is wrong with any others.
  return isJsonObject(args) ? args : { arguments: given };
}

export function toCall(item: Item): Call {
  return { id: String(item.call_id ?? item.id), name: nameOf(item), args: argumentsOf(item) };
}

/** The same call with other arguments, and without the sealed copy of the old ones. */
export function withArguments({ encrypted_content, encrypted_function_args, ...item }: Item, args: JsonObject): Item {
  if (item.type === "function_call") return { ...item, arguments: JSON.stringify(args) };
  if (item.type !== "custom_tool_call") return { ...item, ["action" in item ? "action" : "arguments"]: args };
  const text = args[textArgument(nameOf(item))];
  return { ...item, input: typeof text === "string" ? text : "" };
}

export function resultFor(call: Item, output: string): Item {
  const type = call.type === "custom_tool_call" ? "custom_tool_call_output" : "function_call_output";
  return { type, call_id: toCall(call).id, output };
}

/** A message's or a summary's parts, or a result's, as one text. */
export function textOf(parts: unknown, separator: string): string {
  if (typeof parts === "string") return parts;
  return itemsIn(parts)
    .map(({ type, text, refusal }) => text ?? refusal ?? `[${String(type).replace(/^input_/, "")}]`)
    .join(separator);
}

export function readResult({ call_id, output, tools }: Item): { id: string; content: string; failed: boolean } {
  const content = tools ? JSON.stringify(tools) : textOf(output, "\n");
  return { id: String(call_id), content, failed: FAILURE.test(content) };
}
