// The per-run stream's two modes for messages.
import type { Frame } from "../../client/wire/streams.js";
import type { LoggedEvent } from "../../engine/events/event.js";
import { type Chunk, MessageChunker } from "../../engine/events/message-chunks.js";
import { isJsonObject, type JsonObject } from "../../platform/json.js";

interface Streamed {
  chunker: MessageChunker;
  metadata: JsonObject;
  inTuples: boolean;
  /** The message so far. */
  partial: { type: string; id: string; content: string; tool_calls: unknown[] };
}

type Message = JsonObject & { id: string };

function messagesIn(values: unknown): Message[] {
  return [values]
    .flat()
    .flatMap((update) => (isJsonObject(update) ? update.messages : []))
    .filter((message): message is Message => isJsonObject(message) && typeof message.id === "string");
}

/** Clients expect every field of a chunk to be there. */
function whole(type: string, id: string, fields: object): JsonObject {
  const calls = type === "ai" && { tool_calls: [], invalid_tool_calls: [], tool_call_chunks: [] };
  return { type, id, additional_kwargs: {}, response_metadata: {}, ...calls, ...fields };
}

function metadataOf({ node, namespace = [], runId, metadata }: LoggedEvent): JsonObject {
  return { langgraph_node: node, langgraph_checkpoint_ns: namespace.join("|"), tags: [], ...metadata, run_id: runId };
}

/**
 * `messages-tuple` has each chunk with its metadata. `messages` repeats the whole message so far, and then gives it
 * as the state holds it. Both depend on the attempt's earlier events.
 */
export class MessageModes {
  readonly #streamed = new Map<string, Streamed>();
  /** The messages that some state or update has held, and those that the root's state has. */
  readonly #known = new Set<string>();
  readonly #complete = new Set<string>();

  constructor(
    private readonly tuples: boolean,
    private readonly cumulative: boolean,
  ) {}

  /** `hidden` says that the event is a subgraph's, and the run streams none. Only `messages` still has its text. */
  frames(event: LoggedEvent, hidden: boolean): Frame[] {
    if (event.channel === "messages") return this.#piece(event, this.tuples && !hidden);
    if (hidden) return [];
    if (event.channel === "updates") return this.tuples ? this.#unstreamed(event) : [];
    if (event.channel !== "values") return [];
    const messages = messagesIn(event.data);
    for (const { id } of messages) this.#known.add(id);
    if (!this.cumulative || event.namespace?.length) return [];
    const added = messages.filter(({ id }) => !this.#complete.has(id));
    for (const { id } of added) this.#complete.add(id);
    return added.length > 0 ? [{ event: "messages/complete", data: added }] : [];
  }

  #piece(event: LoggedEvent, inTuples: boolean): Frame[] {
    const { messageId: id } = event;
    if (!id) return [];
    const data = event.data as { event: string; role?: string; content?: JsonObject };
    const frames: Frame[] = [];
    let message = this.#streamed.get(id);
    if (!message || data.event === "message-start") {
      const partial = { type: data.role ?? "ai", id, content: "", tool_calls: [] };
      message = { chunker: new MessageChunker(), metadata: metadataOf(event), inTuples, partial };
      this.#streamed.set(id, message);
      if (this.cumulative) frames.push({ event: "messages/metadata", data: { [id]: { metadata: message.metadata } } });
    }
    const { chunker, metadata, partial } = message;
    const chunk = chunker.chunk(data);
    if (chunk && inTuples) frames.push({ event: "messages", data: [whole(partial.type, id, chunk), metadata] });
    if (!this.cumulative) return frames;
    if (data.event === "content-block-finish" && data.content?.type === "tool_call") {
      partial.tool_calls.push(data.content);
    } else if (typeof chunk?.content === "string" && chunk.content) partial.content += chunk.content;
    else return frames;
    return [...frames, { event: "messages/partial", data: [whole(partial.type, id, partial)] }];
  }

  /** A node's update is the first to show a tool's message, a hidden subgraph's, and some messages' tool calls. */
  #unstreamed(event: LoggedEvent): Frame[] {
    return messagesIn((event.data as JsonObject).values).flatMap((message): Frame[] => {
      const streamed = this.#streamed.get(message.id);
      if (this.#known.has(message.id)) return [];
      this.#known.add(message.id);
      if (!streamed?.inTuples) return message.type ? [{ event: "messages", data: [message, metadataOf(event)] }] : [];
      const calls = (message.tool_calls ?? []) as { id: string; name: string; args: unknown }[];
      if (streamed.chunker.hasCalls || calls.length === 0) return [];
      const chunk: Chunk = {
        content: "",
        tool_call_chunks: calls.map(({ id, name, args }, index) => {
          return { type: "tool_call_chunk", index, id, name, args: JSON.stringify(args) };
        }),
      };
      return [{ event: "messages", data: [whole("ai", message.id, chunk), streamed.metadata] }];
    });
  }
}
