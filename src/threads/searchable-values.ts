// A search by values needs them in an index, and a whole conversation there would be rewritten at every step.
import { toSearchable } from "../db/lossless.js";
import { isJsonObject } from "../json.js";

const MAX_VALUE_CHARACTERS = 2 * 1024;
const MAX_CHARACTERS = 16 * 1024;

/** About the length of a value's JSON. It stops counting once that is over `limit`. */
function lengthOf(value: unknown, limit: number): number {
  if (typeof value !== "object" || value === null) return String(value).length + 2;
  let length = 2;
  for (const key in value) {
    if (length > limit) break;
    length += (Array.isArray(value) ? 1 : key.length + 4) + lengthOf(value[key as never], limit - length);
  }
  return length;
}

/** The short entries of a state's values, for `threads.searchable_values`. */
export function searchableValues(values: unknown): string {
  let room = MAX_CHARACTERS;
  const short = Object.entries(isJsonObject(values) ? values : {}).filter(([key, value]) => {
    const length = key.length + lengthOf(value, MAX_VALUE_CHARACTERS);
    if (length > Math.min(room, MAX_VALUE_CHARACTERS)) return false;
    room -= length;
    return true;
  });
  return toSearchable(Object.fromEntries(short));
}
