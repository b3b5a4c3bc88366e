import { isJsonObject, type JsonObject } from "../../platform/json.js";
import { contains } from "../access/filters.js";

interface Candidate {
  namespace?: unknown;
  key?: unknown;
  value?: unknown;
}

/** As on LangGraph's server, an `on` handler's filter is held against an item's value, namespace and key. */
export function isVisible(filter: JsonObject | undefined, { namespace, key, value }: Candidate): boolean {
  return (
    !filter || contains({ ...(isJsonObject(value) && value), namespace, ...(key !== undefined && { key }) }, filter)
  );
}
