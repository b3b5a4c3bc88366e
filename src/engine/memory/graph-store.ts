import type { BaseStore, Operation, OperationResults } from "@langchain/langgraph";
import { loadPeer } from "../../platform/config/peers.js";
import type { Principal } from "../../platform/principal.js";
import type { Memory } from "./memory.js";

function perform(memory: Memory, principal: Principal, operation: Operation): Promise<unknown> {
  if ("namespacePrefix" in operation) {
    return memory.search(principal, { ...operation, prefix: operation.namespacePrefix });
  }
  if ("value" in operation) {
    return operation.value === null ? memory.delete(principal, operation) : memory.put(principal, operation);
  }
  if ("key" in operation) return memory.get(principal, operation);
  const paths = (operation.matchConditions ?? []).map(({ matchType, path }) => [matchType, path]);
  return memory.namespaces(principal, { ...operation, ...Object.fromEntries(paths) });
}

/** Shows each owner's memory to graphs as a `BaseStore`. Only this needs LangGraph. */
export async function graphStores(memory: Memory): Promise<(owner: string) => BaseStore> {
  const langgraph = await loadPeer("@langchain/langgraph", "A graph", () => import("@langchain/langgraph"));

  class OwnersStore extends langgraph.BaseStore {
    readonly #principal: Principal;

    constructor(owner: string) {
      super();
      this.#principal = { owner };
    }

    /** In order, so that each operation sees those before it. */
    async batch<Op extends Operation[]>(operations: Op): Promise<OperationResults<Op>> {
      const results: unknown[] = [];
      for (const operation of operations) results.push(await perform(memory, this.#principal, operation));
      return results as OperationResults<Op>;
    }
  }
  return (owner) => new OwnersStore(owner);
}
