// Applies an `on` handler's filter to the store, as LangGraph's server does: to an item's value, namespace and key.
import { contains } from "../../auth/filters.js";
import { forbidden } from "../../auth/refusals.js";
import type { Page } from "../../db/database.js";
import { TidemarkError } from "../../errors.js";
import { isJsonObject } from "../../json.js";
import { type Memory, namespaces, search } from "../../memory/memory.js";
import type { Principal } from "../../principal.js";
import { check } from "../requests.js";

const BATCH = 200;
const MAX_SCANNED = 10_000;

interface Candidate {
  namespace?: unknown;
  key?: unknown;
  value?: unknown;
}

export type Store = Pick<Memory, "get" | "put" | "delete" | "search" | "namespaces">;

function passes({ filter }: Principal, { namespace, key, value }: Candidate): boolean {
  const fields = { ...(isJsonObject(value) && value), namespace, ...(key !== undefined && { key }) };
  return !filter || contains(fields, filter);
}

function denied(): TidemarkError {
  return forbidden("The filter of the server's Auth handler leaves out an item with this value, namespace and key.");
}

/** A page of what `keep` lets through. No store can apply such a filter itself, so its own pages are read in turn. */
async function scan<T>(
  { limit, offset }: Page,
  read: (page: Page) => Promise<T[]>,
  keep: (found: T) => boolean,
): Promise<T[]> {
  const end = offset + limit;
  const kept: T[] = [];
  for (let scanned = 0; scanned < MAX_SCANNED; scanned += BATCH) {
    const batch = await read({ limit: BATCH, offset: scanned });
    kept.push(...batch.filter(keep));
    if (kept.length >= end || batch.length < BATCH) return kept.slice(offset, end);
  }
  const message = `The Auth handler's filter did not fill this page from ${MAX_SCANNED} entries, which is the limit. Narrow the namespace.`;
  throw new TidemarkError("InvalidRequest", "invalid", message);
}

export function filtered(memory: Memory): Store {
  const get: Store["get"] = async (principal, request) => {
    const item = await memory.get(principal, request);
    if (!item || passes(principal, item)) return item;
    throw new TidemarkError("ItemNotFound", "not-found", "There is no such item.");
  };
  const peek: Store["get"] = (principal, { namespace, key }) => get(principal, { namespace, key, refreshTtl: false });
  return {
    get,
    async put(principal, request) {
      if (principal.filter) await peek(principal, request);
      if (!passes(principal, request)) throw denied();
      return memory.put(principal, request);
    },
    async delete(principal, request) {
      if (principal.filter && !(await peek(principal, request)) && !passes(principal, request)) throw denied();
      return memory.delete(principal, request);
    },
    search(principal, request) {
      if (!principal.filter) return memory.search(principal, request);
      return scan(
        check(search, request, "item"),
        (page) => memory.search(principal, { ...request, ...page }),
        (item) => passes(principal, item),
      );
    },
    namespaces(principal, request) {
      if (!principal.filter) return memory.namespaces(principal, request);
      return scan(
        check(namespaces, request, "item"),
        (page) => memory.namespaces(principal, { ...request, ...page }),
        (namespace) => passes(principal, { namespace }),
      );
    },
  };
}
