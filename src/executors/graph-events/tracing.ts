import type { BaseCallbackHandler } from "@langchain/core/callbacks/base";
import { MessageChunker } from "../../events/message-chunks.js";
import type { Graph } from "../graph/load.js";

/** A model that streams content blocks tells LangChain's tracer of no tokens, so this does. */
async function forwardTokens(tracer: BaseCallbackHandler): Promise<void> {
  const { AIMessageChunk } = await import("@langchain/core/messages");
  const { ChatGenerationChunk } = await import("@langchain/core/outputs");
  const calls = new Map<string, { id?: string; chunker: MessageChunker }>();
  tracer.handleChatModelStreamEvent = async (event, runId, parentRunId, tags) => {
    if (event.event === "message-start") calls.set(runId, { id: event.id, chunker: new MessageChunker() });
    const call = calls.get(runId);
    if (event.event === "message-finish") calls.delete(runId);
    const fields = call?.chunker.chunk(event);
    if (!fields) return;
    const message = new AIMessageChunk({ ...(fields as object), id: call?.id });
    const chunk = new ChatGenerationChunk({ message, text: message.text });
    await tracer.handleLLMNewToken?.(message.text, { prompt: 0, completion: 0 }, runId, parentRunId, tags, { chunk });
  };
}

/** Yields what `graph.stream` does and, as chunks of the mode `events`, LangChain's callback events between them. */
export async function* traceGraph(graph: Graph, input: unknown, options: object): AsyncGenerator<unknown> {
  // Version 2 of `streamEvents` adds its tracer and calls `stream`, which must still stream as version 3 does.
  const traced: Graph = Object.assign(Object.create(graph), {
    stream: async (given: unknown, config: { callbacks: BaseCallbackHandler[] }) => {
      await forwardTokens(config.callbacks.at(-1) as BaseCallbackHandler);
      return graph.stream(given, { ...config, version: "v3" } as object);
    },
  });
  let rootId: string | undefined;
  for await (const event of traced.streamEvents(input, { ...options, version: "v2" })) {
    rootId ??= event.run_id;
    if (event.event === "on_chain_stream" && event.run_id === rootId) yield event.data.chunk;
    else if (!event.tags?.includes("langsmith:hidden")) yield [[], "events", event];
  }
}
