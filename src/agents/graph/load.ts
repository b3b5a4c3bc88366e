import type { Pregel } from "@langchain/langgraph";
import { resolveExport } from "../../platform/config/modules.js";
import { ConfigurationError } from "../../platform/errors.js";
import { isJsonObject, type JsonObject } from "../../platform/json.js";

// biome-ignore lint/suspicious/noExplicitAny: a user's graph has its own nodes and channels
export type Graph = Pregel<any, any>;

/** Why a factory is being asked for its graph. Only a run needs one whose nodes work. */
export type Access =
  | { accessContext: "threads.create_run"; executionRuntime: { context: unknown } }
  | { accessContext: "threads.read" | "threads.update" | "assistants.read"; executionRuntime: null };

export type GraphSource = (config: JsonObject, access: Access) => Promise<Graph>;

/** Takes a graph, compiled or not, an agent that has one, or a function that returns any of those. */
export async function loadGraph(name: string, source: unknown, directory: string): Promise<GraphSource> {
  const where = typeof source === "string" ? source : "this";
  const compile = (found: unknown, what: string): Graph => {
    const compiled = isJsonObject(found) && typeof found.compile === "function" ? found.compile() : found;
    const graph = [compiled, compiled?.graph].find((candidate) => candidate?.lg_is_pregel === true);
    if (graph) return graph;
    throw new ConfigurationError(`graphs.${name}: ${what} is not a LangGraph graph.`);
  };
  const found = await resolveExport(source, directory);
  if (typeof found === "function") {
    return async (config, access) => compile(await found(config, access), `what ${where} returned`);
  }
  const graph = compile(found, where);
  return async () => graph;
}

/** A copy with other settings. `withConfig` would validate the graph again, which adds to lists that the two share. */
export function copyGraph(graph: Graph, settings: Partial<Pick<Graph, "checkpointer" | "store">>): Graph {
  const SameKind = graph.constructor as new (fields: object) => Graph;
  return new SameKind({ ...graph, ...settings, autoValidate: false });
}
