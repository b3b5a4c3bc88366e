import { resolve } from "node:path";
import type { Pregel } from "@langchain/langgraph";
import { importUserModule } from "../../config/modules.js";
import { ConfigurationError } from "../../errors.js";
import { isJsonObject } from "../../json.js";

// biome-ignore lint/suspicious/noExplicitAny: a user's graph has its own nodes and channels
export type Graph = Pregel<any, any>;

async function importExport(reference: string, directory: string): Promise<unknown> {
  const [, file = reference, name = "default"] = /^(.*):([\w$]+)$/.exec(reference) ?? [];
  return (await importUserModule(resolve(directory, file)))[name];
}

/** Takes a graph, compiled or not, or `"./file.ts:export"`. */
export async function loadGraph(name: string, source: string | object, directory: string): Promise<Graph> {
  const found = typeof source === "string" ? await importExport(source, directory) : source;
  const graph = isJsonObject(found) && typeof found.compile === "function" ? found.compile() : found;
  if (!isJsonObject(graph) || graph.lg_is_pregel !== true) {
    throw new ConfigurationError(
      `graphs.${name}: ${typeof source === "string" ? source : "this"} is not a LangGraph graph.`,
    );
  }
  const channels = Object.entries((graph as unknown as Graph).channels as Record<string, { lc_graph_name: string }>);
  const delta = channels.find(([, channel]) => channel.lc_graph_name === "DeltaChannel");
  if (delta) {
    throw new ConfigurationError(
      `graphs.${name}: ${delta[0]} is a delta channel, which is not supported. ` +
        "Use an ordinary one: unchanged messages are stored once anyway.",
    );
  }
  return graph as unknown as Graph;
}
