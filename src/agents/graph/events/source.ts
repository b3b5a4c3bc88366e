// LangGraph's `streamEvents` in version 3 drops things that the per-run stream has. This builds the same stream from
// the same parts, and carries those things through it under symbols, which no JSON holds.

import type { BaseMessage } from "@langchain/core/messages";
import { type ProtocolEvent, STREAM_EVENTS_V3_MODES } from "@langchain/langgraph";
import type { RunEvent } from "../../../engine/events/event.js";
import type { RunRequest } from "../../../engine/runs/agent.js";
import { isJsonObject, type JsonObject } from "../../../platform/json.js";
import type { Graph } from "../load.js";
import { toPlain } from "../plain.js";
import { debugEvent } from "./debug.js";
import { MessageBlocks } from "./message-blocks.js";
import { type GraphChunk, transformed } from "./transformers.js";

export const METADATA: unique symbol = Symbol("metadata");
export const ORIGINAL: unique symbol = Symbol("original");
export const ASIDE: unique symbol = Symbol("aside");

export interface Marked extends JsonObject {
  [METADATA]?: JsonObject;
  [ORIGINAL]?: RunEvent["original"];
  /** An event that the protocol has no channel for. It rides on a custom one, to keep its place in the order. */
  [ASIDE]?: RunEvent;
}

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

/** Yields what `graph.stream` does and, as chunks of the mode `events`, LangChain's callback events between them. */
async function* traced(graph: Graph, input: unknown, options: object): AsyncGenerator<unknown> {
  let rootId: string | undefined;
  for await (const event of graph.streamEvents(input, { ...options, version: "v2" })) {
    rootId ??= event.run_id;
    if (event.event === "on_chain_stream" && event.run_id === rootId) yield event.data.chunk;
    else if (!event.tags?.includes("langsmith:hidden")) yield [[], "events", event];
  }
}

/** Gives the chunks of version 2 the form of version 3. */
function* upgrade(chunk: GraphChunk, blocks: MessageBlocks): Generator<GraphChunk> {
  const [, mode, payload] = chunk;
  const ended = mode === "tasks" && "result" in (payload as JsonObject) ? blocks.endTask(payload as JsonObject) : [];
  for (const event of mode === "messages" ? blocks.add(...(payload as [BaseMessage, JsonObject])) : ended) {
    yield [String(event[1].langgraph_checkpoint_ns).split("|"), "messages", event];
  }
  if (mode !== "messages") yield chunk;
}

/**
 * Under version 3 a model's reply holds content blocks where it would hold a string, and the graph's
 * own code sees that. So, as on LangGraph's server, only a run that the thread protocol started is given it.
 */
export function usesContentBlocks({ content_blocks, stream_mode }: RunRequest): boolean {
  return content_blocks === true && !stream_mode.includes("events");
}

/** Starts the graph. */
export function streamGraph(
  graph: Graph,
  input: unknown,
  config: { configurable?: JsonObject },
  request: RunRequest,
): AsyncIterable<ProtocolEvent> {
  const modes = request.stream_mode;
  // These two are large, so they are made only for a run that asks for them.
  const debug = modes.includes("debug") || modes.includes("checkpoints");
  const events = modes.includes("events");
  const blocks = usesContentBlocks(request) ? undefined : new MessageBlocks();
  const options = {
    ...config,
    configurable: { ...graph.config?.configurable, ...config.configurable },
    streamMode: [...STREAM_EVENTS_V3_MODES, ...(debug ? (["debug"] as const) : [])],
    subgraphs: true,
    version: blocks ? "v2" : "v3",
  };
  async function* chunks(): AsyncGenerator<GraphChunk> {
    const source = events ? traced(graph, input, options) : await graph.stream(input, options);
    for await (const chunk of source as AsyncIterable<GraphChunk>) {
      for (const upgraded of blocks ? upgrade(chunk, blocks) : [chunk]) yield mark(upgraded);
    }
  }
  const { streamTransformers } = graph as unknown as { streamTransformers?: [] };
  return transformed(chunks(), streamTransformers);
}
