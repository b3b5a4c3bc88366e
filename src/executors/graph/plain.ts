import type { JsonObject } from "../../json.js";

interface LangChainMessage {
  toDict(): { type: string; data: object };
}

const MAX_DEPTH = 500;

function isMessage(value: object): value is LangChainMessage {
  const candidate = value as { toDict?: unknown; getType?: unknown };
  return typeof candidate.toDict === "function" && typeof candidate.getType === "function";
}

function convert(given: unknown, depth: number): unknown {
  if (typeof given === "string") return given;
  if (depth > MAX_DEPTH) throw new RangeError(`A graph's value contains itself, or is over ${MAX_DEPTH} levels deep.`);
  let value = given;
  if (typeof value === "object" && value !== null) {
    if (isMessage(value)) {
      const { type, data } = value.toDict();
      value = { ...data, type };
    } else if ("toJSON" in value && typeof value.toJSON === "function") value = value.toJSON();
  }
  if (typeof value === "bigint") return String(value);
  if (typeof value === "number") return Number.isFinite(value) ? value : null;
  if (typeof value === "function" || typeof value === "symbol") return undefined;
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return Array.from(value, (item) => convert(item, depth + 1) ?? null);
  const plain: JsonObject = {};
  for (const key of Object.keys(value)) {
    const item = convert((value as JsonObject)[key], depth + 1);
    if (item === undefined) continue;
    if (key === "__proto__") Object.defineProperty(plain, key, { value: item, enumerable: true });
    else plain[key] = item;
  }
  return plain;
}

/**
 * A copy of a graph's value as plain JSON, with messages in the flat form that clients read. Strings are not copied,
 * so its cost does not grow with their length.
 */
export function toPlain(value: unknown): unknown {
  return convert(value, 0) ?? null;
}
