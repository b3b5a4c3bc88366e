import { isDeepStrictEqual } from "node:util";
import type { JsonObject } from "../../platform/json.js";

/** Whether a checkpoint's metadata has each of the filter's entries. */
export function matchesFilter(metadata: object | undefined, filter: JsonObject = {}): boolean {
  return Object.entries(filter).every(
    ([key, value]) => value === undefined || isDeepStrictEqual((metadata as JsonObject | undefined)?.[key], value),
  );
}
