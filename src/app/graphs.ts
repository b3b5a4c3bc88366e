import type { BaseStore } from "@langchain/langgraph";
import { ExternalCheckpointer, type ExternalSaver } from "../agents/graph/external.js";
import { type GraphSource, loadGraph } from "../agents/graph/load.js";
import { openMongo } from "../agents/graph/mongodb.js";
import { type CheckpointerConfig, type GraphConfig, isMongoConfig } from "../agents/graph/settings.js";
import type { Outbox } from "../engine/outbox/outbox.js";
import type { Agent } from "../engine/runs/agent.js";
import { resolveExport } from "../platform/config/modules.js";
import { loadPeer } from "../platform/config/peers.js";
import type { Queryable } from "../platform/db/database.js";
import { ConfigurationError } from "../platform/errors.js";
import { isJsonObject, type JsonObject } from "../platform/json.js";
import type { Teardown } from "../platform/lifecycle/teardown.js";
import type { Settings } from "./config/schema.js";

const SAVER_METHODS = ["getTuple", "list", "put", "putWrites", "deleteThread", "getDeltaChannelHistory"];

interface GraphSurroundings {
  db: Queryable;
  env: NodeJS.ProcessEnv;
  directory: string;
  outbox: Outbox;
}

async function openSaver(config: CheckpointerConfig, { env, directory }: GraphSurroundings): Promise<ExternalSaver> {
  if (isMongoConfig(config)) return openMongo(config, env);
  const found = await resolveExport(config, directory);
  const saver = typeof found === "function" ? await found() : found;
  const missing = SAVER_METHODS.find((name) => typeof saver?.[name] !== "function");
  if (!missing) return { saver };
  const what = typeof config === "string" ? config : "this";
  throw new ConfigurationError(`checkpointer: ${what} is not a BaseCheckpointSaver. It has no ${missing}.`);
}

/** The configured checkpointer, unless graphs are to use the server's own. */
export async function openExternalCheckpointer(
  { checkpointer: config }: Settings,
  surroundings: GraphSurroundings,
  teardown: Teardown,
): Promise<ExternalCheckpointer | undefined> {
  if (!config) return undefined;
  const external = await openSaver(config, surroundings);
  teardown.add(async () => external.close?.());
  return new ExternalCheckpointer(surroundings.db, external, surroundings.outbox);
}

export interface GraphOptions extends Pick<GraphSurroundings, "db" | "directory"> {
  external?: ExternalCheckpointer;
  /** An owner's long-term memory, which graphs are given in place of their own store. */
  store?(owner: string): BaseStore;
}

export async function openGraph(
  name: string,
  config: GraphConfig,
  directory: string,
): Promise<{ source: GraphSource; description?: string }> {
  await loadPeer("@langchain/langgraph", "A graph", () => import("@langchain/langgraph"));
  const { path, description }: JsonObject =
    isJsonObject(config) && typeof config.path === "string" ? config : { path: config };
  const source = await loadGraph(name, path, directory);
  return { source, description: typeof description === "string" ? description : undefined };
}

export async function createGraphAgent(
  name: string,
  config: GraphConfig,
  { db, directory, external, store }: GraphOptions,
): Promise<Agent> {
  const { source, description } = await openGraph(name, config, directory);
  // These import LangGraph, which a server without graphs need not have.
  const { GraphAgent } = await import("../agents/graph/agent.js");
  const { otherCheckpointer, ownCheckpointer } = await import("../agents/graph/checkpointer.js");
  const checkpointer = external ? otherCheckpointer(external) : ownCheckpointer(db);
  return new GraphAgent({ name, db, source, store, checkpointer }, description);
}
