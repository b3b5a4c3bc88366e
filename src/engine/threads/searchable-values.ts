// A search by values needs them in an index, and a whole conversation there would be rewritten at every step. So the
// index holds the short entries, and the shape of each other one, which tells a search whose state it has to read.
import { jsonLength } from "../../platform/db/json-length.js";
import { escapeText, toSearchable } from "../../platform/db/lossless.js";
import { isJsonObject, type JsonObject } from "../../platform/json.js";

const MAX_VALUE_CHARACTERS = 2 * 1024;
const MAX_CHARACTERS = 16 * 1024;
const MAX_SHAPE_CHARACTERS = 4 * 1024;

/** No escaped text is this key. It holds the shapes by key, or else one of the two words below. */
const LEFT_OUT = "\uFDD0left";
/** Too many entries were left out to name them. */
export const UNNAMED: string = JSON.stringify({ [LEFT_OUT]: "unnamed" });
/** The row was written before anything was noted. */
export const OUTDATED: string = JSON.stringify({ [LEFT_OUT]: "outdated" });

/** A value can contain only one of its own shape. A list keeps its shape as it grows, so the index does not change. */
function shapeOf(value: unknown): string | number {
  return typeof value === "string" ? value.length : Array.isArray(value) ? "list" : typeof value;
}

/** What `threads.searchable_values` contains if it leaves out an entry that may contain this one. */
export function leftOut(key: string, value: unknown): string {
  return JSON.stringify({ [LEFT_OUT]: { [escapeText(key)]: shapeOf(value) } });
}

/** For `threads.searchable_values`. */
export function searchableValues(values: unknown): string {
  let room = MAX_CHARACTERS;
  const short: [string, unknown][] = [];
  const shapes: [string, unknown][] = [];
  for (const [key, value] of Object.entries(isJsonObject(values) ? values : {})) {
    const length = key.length + jsonLength(value, MAX_VALUE_CHARACTERS);
    if (length > Math.min(room, MAX_VALUE_CHARACTERS)) {
      shapes.push([key, shapeOf(value)]);
    } else {
      short.push([key, value]);
      room -= length;
    }
  }
  const kept = toSearchable(Object.fromEntries(short));
  if (shapes.length === 0) return kept;
  const named = toSearchable(Object.fromEntries(shapes));
  const note = named.length > MAX_SHAPE_CHARACTERS ? UNNAMED : `{"${LEFT_OUT}":${named}}`;
  return kept === "{}" ? note : `${kept.slice(0, -1)},${note.slice(1)}`;
}

function holds(whole: unknown, part: unknown): boolean {
  if (isJsonObject(part)) return containsValues(whole, part);
  if (!Array.isArray(part)) return whole === part;
  return Array.isArray(whole) && part.every((wanted) => whole.some((item) => holds(item, wanted)));
}

/** What PostgreSQL's `@>` would say. */
export function containsValues(whole: unknown, part: JsonObject): boolean {
  return (
    isJsonObject(whole) &&
    Object.entries(part).every(([key, wanted]) => Object.hasOwn(whole, key) && holds(whole[key], wanted))
  );
}
