// Which texts of an item are embedded.
import { isJsonObject, type JsonObject } from "../../platform/json.js";

const STEP = /\[[^\]]*\]|\{[^}]*\}|[^.[{]+/g;

function follow(value: unknown, step: string): unknown[] {
  if (typeof value !== "object" || value === null) return [];
  if (step === "*" || step === "[*]") return Object.values(value);
  if (step.startsWith("{")) {
    const paths = step.slice(1, -1).split(",");
    return paths.flatMap((path) => select(value, path.trim()));
  }
  if (step.startsWith("[")) return Array.isArray(value) ? [value.at(Number(step.slice(1, -1)))] : [];
  return isJsonObject(value) && Object.hasOwn(value, step) ? [value[step]] : [];
}

function select(value: unknown, path: string): unknown[] {
  let found = [value];
  for (const step of path.replace(/^\$(?=$|[.[])/, "").match(STEP) ?? []) {
    found = found.flatMap((each) => follow(each, step));
  }
  return found;
}

/** A field is `$` for the whole value, or a path such as `a.b`, `list[0]`, `list[*].text` or `{title,body}`. */
export function textsOf(value: JsonObject, fields: readonly string[]): string[] {
  const found = fields.flatMap((field) => select(value, field)).filter((each) => each !== null && each !== undefined);
  return [...new Set(found.map((each) => (typeof each === "string" ? each : JSON.stringify(each))))].filter(Boolean);
}

/** The path of each string in a value. */
export function textFields(value: unknown, path = "$"): string[] {
  if (Array.isArray(value)) return value.flatMap((item, at) => textFields(item, `${path}[${at}]`));
  if (isJsonObject(value)) return Object.entries(value).flatMap(([key, item]) => textFields(item, `${path}.${key}`));
  return typeof value === "string" ? [path] : [];
}
