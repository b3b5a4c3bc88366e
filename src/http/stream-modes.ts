// The per-run stream's modes, each derived from the logged events.
import { isRunLifecycle, type LoggedEvent, type RunLifecycle } from "../events/event.js";
import { isJsonObject, type JsonObject } from "../json.js";

export const STREAM_MODES = ["values", "updates", "messages", "messages-tuple", "tools", "tasks", "custom"] as const;
export type StreamMode = (typeof STREAM_MODES)[number];

export interface Frame {
  event: string;
  data: unknown;
}

interface CallChunk {
  type: "tool_call_chunk";
  index: number;
  id?: string;
  name?: string;
  args?: string;
}

interface Chunk extends JsonObject {
  type: string;
  id: string;
  content: string;
  tool_call_chunks?: CallChunk[];
  additional_kwargs?: { reasoning_content: string };
}

/** The fields of a content block or of a delta to one. */
interface Piece extends Partial<Record<"type" | "text" | "reasoning" | "id" | "name" | "args", string>> {
  fields?: Piece;
}

const TOOL_EVENTS: Record<string, string> = {
  "tool-started": "on_tool_start",
  "tool-output-delta": "on_tool_event",
  "tool-finished": "on_tool_end",
  "tool-error": "on_tool_error",
};

/** What an event adds to its message, if anything. */
function toChunk({ messageId: id, data }: LoggedEvent): Chunk | undefined {
  const { event, index, content, delta } = data as JsonObject;
  if (!id) return undefined;
  const piece = (event === "content-block-start" ? content : delta) as Piece | undefined;
  const { type, text, reasoning, id: callId, name, args } = piece?.fields ?? piece ?? {};
  if (text) return { type: "ai", id, content: text };
  if (reasoning) return { type: "ai", id, content: "", additional_kwargs: { reasoning_content: reasoning } };
  if (!type?.startsWith("tool")) return undefined;
  const json = typeof args === "object" ? JSON.stringify(args) : args;
  const call: CallChunk = { type: "tool_call_chunk", index: index as number, id: callId, name, args: json };
  return { type: "ai", id, content: "", tool_call_chunks: [call] };
}

/** A tool's message is not streamed in pieces, and first shows in its node's update. */
function toolMessages({ data }: LoggedEvent): Chunk[] {
  const updates = [(data as JsonObject).values].flat().filter(isJsonObject);
  return updates
    .flatMap((update) => update.messages)
    .filter((message): message is Chunk => isJsonObject(message) && message.type === "tool");
}

function lifecycleFrames({ runId, attempt }: LoggedEvent, { status, error, error_name }: RunLifecycle): Frame[] {
  if (!status) return [{ event: "metadata", data: { run_id: runId, attempt } }];
  const failure = error === undefined ? [] : [{ event: "error", data: { error: error_name, message: error } }];
  return [...failure, endFrame(runId, status)];
}

export function endFrame(runId: string, status: string): Frame {
  return { event: "end", data: { run_id: runId, status } };
}

export class StreamModes {
  /** The messages so far that are not complete, for the `messages` mode, which repeats the whole of one each time. */
  readonly #partial = new Map<string, Chunk & { tool_calls: unknown[] }>();

  constructor(
    private readonly modes: readonly string[],
    private readonly subgraphs: boolean,
  ) {}

  get channels(): string[] {
    return this.modes.flatMap((mode) => (mode.startsWith("messages") ? ["messages", "updates"] : mode));
  }

  /** Whether a frame depends on the events before it, so that a resumed stream must read those too. */
  get needsHistory(): boolean {
    return this.modes.includes("messages");
  }

  frames(event: LoggedEvent): Frame[] {
    if (isRunLifecycle(event)) return lifecycleFrames(event, event.data);
    const { channel, node, namespace = [] } = event;
    // A node's own model and tool calls are logged beneath it, and belong to the graph that it is in.
    const path = node && (channel === "messages" || channel === "tools") ? namespace.slice(0, -1) : namespace;
    if (path.length > 0 && !this.subgraphs) return [];
    return this.modes
      .flatMap((mode) => this.#inMode(mode, event))
      .map(({ event: name, data }) => ({ event: [name, ...path].join("|").replace(/[\r\n]/g, " "), data }));
  }

  #inMode(mode: string, event: LoggedEvent): Frame[] {
    const data = event.data as JsonObject;
    if (mode.startsWith("messages")) {
      if (event.channel !== "messages" && event.channel !== "updates") return [];
      const metadata = {
        langgraph_node: event.node,
        langgraph_checkpoint_ns: event.namespace?.join("|") ?? "",
        run_id: event.runId,
      };
      if (event.channel === "updates") {
        return toolMessages(event).flatMap((message): Frame[] =>
          mode === "messages"
            ? [
                { event: "messages/metadata", data: { [message.id]: { metadata } } },
                { event: "messages/complete", data: [message] },
              ]
            : [{ event: "messages", data: [message, metadata] }],
        );
      }
      const chunk = toChunk(event);
      if (mode === "messages") return this.#cumulative(event, chunk, metadata);
      return chunk ? [{ event: "messages", data: [chunk, metadata] }] : [];
    }
    if (mode !== event.channel) return [];
    if (mode === "updates") return [{ event: mode, data: { [String(data.node)]: data.values } }];
    if (mode === "custom") return [{ event: mode, data: data.payload }];
    if (mode !== "tools") return [{ event: mode, data }];
    const { tool_call_id: toolCallId, tool_name: name, input, output, delta, message: error } = data;
    return [
      {
        event: mode,
        data: { event: TOOL_EVENTS[String(data.event)], toolCallId, name, input, output, data: delta, error },
      },
    ];
  }

  #cumulative({ messageId: id, data }: LoggedEvent, chunk: Chunk | undefined, metadata: JsonObject): Frame[] {
    if (!id) return [];
    const known = this.#partial.get(id);
    const frames: Frame[] = known ? [] : [{ event: "messages/metadata", data: { [id]: { metadata } } }];
    const message = known ?? { type: "ai", id, content: "", tool_calls: [] };
    this.#partial.set(id, message);
    const { event, content } = data as { event: string; content?: Piece };
    if (event === "message-finish") {
      this.#partial.delete(id);
      return [...frames, { event: "messages/complete", data: [message] }];
    }
    if (event === "content-block-finish" && content?.type === "tool_call") message.tool_calls.push(content);
    else if (chunk?.content) message.content += chunk.content;
    else return frames;
    return [...frames, { event: "messages/partial", data: [message] }];
  }
}
