// A search by values needs them in an index, and a whole conversation there would be rewritten at every step.
import { jsonLength } from "../db/json-length.js";
import { toSearchable } from "../db/lossless.js";
import { isJsonObject } from "../json.js";

const MAX_VALUE_CHARACTERS = 2 * 1024;
const MAX_CHARACTERS = 16 * 1024;

/** The short entries of a state's values, for `threads.searchable_values`. */
export function searchableValues(values: unknown): string {
  let room = MAX_CHARACTERS;
  const short = Object.entries(isJsonObject(values) ? values : {}).filter(([key, value]) => {
    const length = key.length + jsonLength(value, MAX_VALUE_CHARACTERS);
    if (length > Math.min(room, MAX_VALUE_CHARACTERS)) return false;
    room -= length;
    return true;
  });
  return toSearchable(Object.fromEntries(short));
}
