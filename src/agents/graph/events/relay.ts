import type { ProtocolEvent } from "@langchain/langgraph";
import type { RunEvent } from "../../../engine/events/event.js";
import type { Attempt } from "../../../engine/runs/agent.js";
import { isJsonObject, type JsonObject } from "../../../platform/json.js";
import type { Graph } from "../load.js";
import { toPlain } from "../plain.js";
import { GIVING_WAY } from "./giving-way.js";
import { GraphUsage } from "./graph-usage.js";
import { ASIDE, type Marked, METADATA, ORIGINAL, streamGraph, usesContentBlocks } from "./source.js";
import { SubgraphTracker } from "./subgraphs.js";

/** Turns the events of one run of a graph into the log's. */
class Relay {
  /** The message that each model call is writing. */
  readonly #messages = new Map<string, string>();
  readonly #toolNames = new Map<unknown, unknown>();
  readonly #subgraphs = new SubgraphTracker();

  constructor(
    private readonly attempt: Attempt,
    private readonly usage: GraphUsage,
  ) {}

  translate({ method, params: { namespace, node, data } }: ProtocolEvent): RunEvent[] {
    const marked = (data ?? {}) as Marked;
    if (marked[ASIDE]) return [marked[ASIDE]];
    const event: RunEvent = { channel: method, namespace, node, data: toPlain(data) };
    const fields = event.data as JsonObject;
    switch (method) {
      case "lifecycle":
        // The run's own lifecycle is the server's to tell.
        return namespace.length > 0 ? [{ ...event, only: "thread" }] : [];
      case "tasks":
        return [...this.#subgraphs.before(namespace, fields), event, ...this.#subgraphs.after(fields)];
      case "messages":
        return [{ ...event, messageId: this.#follow(namespace, fields), metadata: plainMetadata(marked[METADATA]) }];
      case "tools":
        return [this.#tool(namespace, fields)];
      case "updates":
        return [{ ...event, original: (marked.values as Marked | undefined)?.[ORIGINAL] }];
      case "custom":
        // A payload with a name is the event's whole data.
        return ["name" in fields ? { ...event, original: { payload: fields } } : event];
      case "values":
      case "checkpoints":
        return [event];
      default: {
        // One of the graph's own stream transformers made it.
        const name = String(method).replace(/^custom:/, "");
        return [{ channel: "custom", namespace, only: "thread", data: { name, payload: event.data } }];
      }
    }
  }

  /** LangGraph names neither the node nor, after the start, the tool, and gives the result as a whole message. */
  #tool(namespace: string[], data: JsonObject): RunEvent {
    const tool_name = data.tool_name ?? this.#toolNames.get(data.tool_call_id);
    this.#toolNames.set(data.tool_call_id, tool_name);
    const result = isJsonObject(data.output) && data.output.type === "tool" ? data.output : undefined;
    // Only under version 3 does the namespace end with the node that made the call.
    const node = usesContentBlocks(this.attempt.run.request) ? namespace.at(-1)?.split(":")[0] : undefined;
    return {
      channel: "tools",
      namespace,
      node: node,
      data: { ...data, tool_name, ...(result && { output: result.content }) },
    };
  }

  #follow(namespace: string[], data: JsonObject): string | undefined {
    const call = `${namespace.join("|")} ${data.run_id}`;
    if (data.event === "message-start") this.#messages.set(call, String(data.id ?? `run-${data.run_id}`));
    const messageId = this.#messages.get(call);
    if (data.event !== "message-finish") return messageId;
    this.#messages.delete(call);
    this.usage.messageFinished(messageId ?? call, data.usage, data.responseMetadata);
    return messageId;
  }
}

function plainMetadata(metadata: JsonObject | undefined): JsonObject | undefined {
  if (!metadata) return undefined;
  return toPlain(Object.fromEntries(Object.entries(metadata).filter(([key]) => !key.startsWith("__")))) as JsonObject;
}

/** Runs a graph to its end and logs all that it streams. Throws what the graph throws. */
export async function relayGraph(attempt: Attempt, graph: Graph, input: unknown, config: object): Promise<void> {
  const usage = new GraphUsage(attempt.spending, attempt.run.threadId);
  const relay = new Relay(attempt, usage);
  const metered: object = { ...config, callbacks: [usage.callbacks, GIVING_WAY] };
  for await (const event of streamGraph(graph, input, metered, attempt.run.request)) {
    for (const logged of relay.translate(event)) await attempt.emit(logged);
  }
}
