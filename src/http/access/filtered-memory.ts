// Applies an `on` handler's filter to single items of the store. The store itself applies it to searches.
import { forbidden } from "../../engine/access/refusals.js";
import type { Memory } from "../../engine/memory/memory.js";
import { isVisible } from "../../engine/memory/visible.js";
import { TidemarkError } from "../../platform/errors.js";

export type Store = Pick<Memory, "get" | "put" | "delete" | "matches" | "namespaces">;

function denied(): TidemarkError {
  return forbidden("The filter of the server's Auth handler leaves out an item with this value, namespace and key.");
}

export function filtered(memory: Memory): Store {
  const get: Store["get"] = async (principal, request) => {
    const item = await memory.get(principal, request);
    if (!item || isVisible(principal.filter, item)) return item;
    throw new TidemarkError("ItemNotFound", "not-found", "There is no such item.");
  };
  const peek: Store["get"] = (principal, { namespace, key }) => get(principal, { namespace, key, refreshTtl: false });
  return {
    get,
    async put(principal, request) {
      if (principal.filter) await peek(principal, request);
      if (!isVisible(principal.filter, request)) throw denied();
      return memory.put(principal, request);
    },
    async delete(principal, request) {
      if (principal.filter && !(await peek(principal, request)) && !isVisible(principal.filter, request))
        throw denied();
      return memory.delete(principal, request);
    },
    matches: (principal, request) => memory.matches(principal, request),
    namespaces: (principal, request) => memory.namespaces(principal, request),
  };
}
