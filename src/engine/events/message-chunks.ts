// The log has a message as content blocks and their deltas. LangChain's older streams have chunks that add up to it.
import { isJsonObject, type JsonObject } from "../../platform/json.js";

interface CallChunk {
  type: "tool_call_chunk";
  index: number;
  id?: string;
  name?: string;
  args?: string;
}

export interface Chunk extends JsonObject {
  content: string | JsonObject[];
  tool_call_chunks?: CallChunk[];
  additional_kwargs?: { reasoning_content: string };
}

/** The fields of a content block or of a delta to one. */
interface Piece extends Partial<Record<"type" | "text" | "reasoning" | "id" | "name", string>> {
  args?: unknown;
  fields?: Piece;
}

interface MessageData {
  event: string;
  index: number;
  content?: Piece;
  delta?: Piece;
  usage?: JsonObject;
  responseMetadata?: JsonObject;
}

const CALLS = new Set(["tool_call", "tool_call_chunk", "tool-call-delta", "invalid_tool_call"]);

/** Turns the events of one message into chunks. */
export class MessageChunker {
  /** What has been given out of each tool call, by its block's index. */
  readonly #calls = new Map<number, { id?: string; name?: string; args: string }>();

  get hasCalls(): boolean {
    return this.#calls.size > 0;
  }

  /** What the event adds to the message, if anything. */
  chunk(data: unknown): Chunk | undefined {
    const { event, index, content, delta, usage, responseMetadata } = data as MessageData;
    if (event === "message-finish") {
      const described = Object.keys(responseMetadata ?? {}).length > 0;
      if (!usage && !described) return undefined;
      return { content: "", usage_metadata: usage, response_metadata: responseMetadata ?? {} };
    }
    const piece = delta?.fields ?? delta ?? content ?? {};
    if (CALLS.has(piece.type ?? "")) return this.#call(index, piece, piece.type === "tool-call-delta");
    if (event === "content-block-finish") {
      // Text and reasoning have come in pieces. An image, say, comes only here.
      return piece.type === "text" || piece.type === "reasoning" ? undefined : { content: [{ ...piece }] };
    }
    if (piece.text) return { content: piece.text };
    return piece.reasoning ? { content: "", additional_kwargs: { reasoning_content: piece.reasoning } } : undefined;
  }

  /** Only a `tool-call-delta` is an addition. Every other piece holds all of the arguments so far. */
  #call(index: number, { id, name, args }: Piece, isAddition: boolean): Chunk | undefined {
    const sent = this.#calls.get(index) ?? { args: "" };
    let added = typeof args === "string" ? args.slice(isAddition ? 0 : sent.args.length) : "";
    if (isJsonObject(args) && sent.args === "") added = JSON.stringify(args);
    const fresh = { id: (!sent.id && id) || undefined, name: (!sent.name && name) || undefined };
    this.#calls.set(index, { id: sent.id || id, name: sent.name || name, args: sent.args + added });
    if (!added && !fresh.id && !fresh.name) return undefined;
    return { content: "", tool_call_chunks: [{ type: "tool_call_chunk", index, ...fresh, args: added }] };
  }
}
