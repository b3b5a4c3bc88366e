// PostgreSQL's `text` and `jsonb` cannot hold NUL or a lone surrogate, and users' text can hold both.

import { isJsonObject, type JsonObject } from "../json.js";
import { decompress } from "./compression.js";

/** JSON spells both out as escapes, so its UTF-8 bytes lose nothing. For `bytea` columns. */
export function toBytes(value: unknown): Buffer {
  return Buffer.from(JSON.stringify(value));
}

export function fromBytes<T>(bytes: Uint8Array): T {
  return JSON.parse(decompress(bytes)) as T;
}

// U+FDD0 is a noncharacter. Followed by four hex digits it stands for one UTF-16 unit, itself included.
const UNSTORABLE = /[\0\uFDD0\p{Surrogate}]/gu;
const ESCAPED = /\uFDD0([0-9a-f]{4})/g;

/** For `text` columns that are searched. */
export function escapeText(text: string): string {
  return text.replace(UNSTORABLE, (unit) => `\uFDD0${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

export function unescapeText(text: string): string {
  return text.replace(ESCAPED, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)));
}

function mapStrings(value: unknown, map: (text: string) => string): unknown {
  if (typeof value === "string") return map(value);
  if (Array.isArray(value)) return value.map((item) => mapStrings(item, map));
  if (!isJsonObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [map(key), mapStrings(item, map)]));
}

/** For `jsonb` columns, and for filters on them. Bind it as `$n::text::jsonb`. */
export function toSearchable(value: JsonObject): string {
  return JSON.stringify(mapStrings(value, escapeText));
}

export function fromSearchable(value: JsonObject): JsonObject {
  return mapStrings(value, unescapeText) as JsonObject;
}
