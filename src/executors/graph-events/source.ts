// LangGraph's `streamEvents` in version 3 drops things that the per-run stream has. This builds the same stream from
// the same parts, and carries those things through it under symbols, which no JSON holds.
import type { ProtocolEvent } from "@langchain/langgraph";
import type { RunEvent } from "../../events/event.js";
import { isJsonObject, type JsonObject } from "../../json.js";
import type { Graph } from "../graph/load.js";
import { toPlain } from "../graph/plain.js";
import { debugEvent } from "./debug.js";
import { traceGraph } from "./tracing.js";

export const METADATA: unique symbol = Symbol("metadata");
export const ORIGINAL: unique symbol = Symbol("original");
export const ASIDE: unique symbol = Symbol("aside");

export interface Marked extends JsonObject {
  [METADATA]?: JsonObject;
  [ORIGINAL]?: RunEvent["original"];
  /** An event that the protocol has no channel for. It rides on a custom one, to keep its place in the order. */
  [ASIDE]?: RunEvent;
}

export type GraphChunk = [namespace: string[], mode: string, payload: unknown];

function aside(event: RunEvent): GraphChunk {
  return [[], "custom", { name: "tidemark:aside", [ASIDE]: event }];
}

function mark(chunk: GraphChunk): GraphChunk {
  const [namespace, mode, payload] = chunk;
  if (mode === "debug") return aside({ channel: mode, namespace, data: debugEvent(payload as JsonObject) });
  if (mode === "events") return aside({ channel: mode, data: toPlain(payload) });
  if (mode === "messages") {
    const [data, metadata] = payload as [JsonObject, JsonObject];
    return data.event === "message-start" ? [namespace, mode, [{ ...data, [METADATA]: metadata }, metadata]] : chunk;
  }
  if (mode !== "updates" || !isJsonObject(payload)) return chunk;
  const [node, value] = Object.entries(payload)[0] ?? [];
  if (node === undefined || (typeof value === "object" && value !== null)) return chunk;
  return [namespace, mode, { [node]: { value, [ORIGINAL]: { payload: toPlain(value) } } }];
}

/** Starts the graph. `debug` and `events` are large, so they are made only for a run whose modes need them. */
export async function streamGraph(
  graph: Graph,
  input: unknown,
  config: { configurable?: JsonObject },
  modes: readonly string[],
): Promise<AsyncIterable<ProtocolEvent>> {
  const { createGraphRunStream, STREAM_EVENTS_V3_MODES } = await import("@langchain/langgraph");
  const debug = modes.includes("debug") || modes.includes("checkpoints");
  const options = {
    ...config,
    configurable: { ...graph.config?.configurable, ...config.configurable },
    streamMode: [...STREAM_EVENTS_V3_MODES, ...(debug ? (["debug"] as const) : [])],
    subgraphs: true,
    version: "v3",
  };
  async function* chunks(): AsyncGenerator<GraphChunk> {
    const source = modes.includes("events") ? traceGraph(graph, input, options) : await graph.stream(input, options);
    for await (const chunk of source) yield mark(chunk as GraphChunk);
  }
  const { streamTransformers } = graph as unknown as { streamTransformers?: [] };
  return createGraphRunStream(chunks() as Parameters<typeof createGraphRunStream>[0], streamTransformers);
}
