// The per-run stream's modes, each derived from the logged events.

import type { RunError } from "../../client/wire/fields.js";
import type { Frame, STREAM_MODES } from "../../client/wire/streams.js";
import { isRunLifecycle, type LoggedEvent, type RunLifecycle } from "../../engine/events/event.js";
import { CANCELLED } from "../../engine/runs/cancelled.js";
import type { JsonObject } from "../../platform/json.js";
import { MessageModes } from "./message-modes.js";

export type StreamMode = (typeof STREAM_MODES)[number];

const TOOL_EVENTS: Record<string, string> = {
  "tool-started": "on_tool_start",
  "tool-output-delta": "on_tool_event",
  "tool-finished": "on_tool_end",
  "tool-error": "on_tool_error",
};

function lifecycleFrames({ runId, attempt }: LoggedEvent, lifecycle: RunLifecycle): Frame[] {
  const { event: _, status, error, error_name, ...details } = lifecycle;
  if (!status) return [{ event: "metadata", data: { run_id: runId, attempt } }];
  const failure = { event: "error", data: { ...details, error: error_name, message: error } };
  return [...(error === undefined ? [] : [failure]), endFrame(runId, status)];
}

/** A cancellation has no `error` frame, which chat interfaces would show as a failure when one message interrupts another. */
export function endFrame(runId: string, status: string, stopped: RunError = CANCELLED): Frame {
  return { event: "end", data: { run_id: runId, status, ...(status === "interrupted" && stopped) } };
}

/** An event's data in the mode of the same name. */
function payloadOf({ channel, namespace, original, ...event }: LoggedEvent): unknown {
  const data = event.data as JsonObject;
  switch (channel) {
    case "updates":
      return { [String(data.node)]: original ? original.payload : data.values };
    case "custom":
      return (original ?? data).payload;
    case "tools": {
      const { tool_call_id: toolCallId, tool_name: name, input, output, delta, message: error } = data;
      return { event: TOOL_EVENTS[String(data.event)], toolCallId, name, input, output, data: delta, error };
    }
    case "lifecycle": {
      const error = data.error && { error: data.error_name ?? "Error", message: data.error };
      return { event: data.event, namespace, tool_call_id: (data.cause as JsonObject)?.tool_call_id, error };
    }
    default:
      return data;
  }
}

/** A namespace holds what is at or beneath it, short of any subagent, of which it has only the start and the end. */
function inNamespace(wanted: string, path: string[], channel: string): boolean {
  const prefix = wanted === "" ? [] : wanted.split("|");
  if (prefix.some((segment, index) => segment !== path[index])) return false;
  const rest = path.slice(prefix.length);
  return channel === "lifecycle" ? rest.length > 0 : !rest.some((segment) => segment.startsWith("tools:"));
}

/** Makes one run's frames. */
export class StreamModes {
  readonly #messages: MessageModes | undefined;

  constructor(
    private readonly modes: readonly string[],
    private readonly subgraphs: boolean,
    /** Each is a path joined with `|`. Without any, nothing is left out. */
    private readonly namespaces: readonly string[] = [],
  ) {
    const [tuples, cumulative] = [modes.includes("messages-tuple"), modes.includes("messages")];
    this.#messages = tuples || cumulative ? new MessageModes(tuples, cumulative) : undefined;
  }

  get channels(): string[] {
    const channels = this.modes.flatMap((mode) => {
      if (mode.startsWith("messages")) return ["messages", "updates", "values"];
      return mode === "checkpoints" ? "debug" : mode;
    });
    return [...new Set(channels)];
  }

  /** Whether a frame depends on the events before it, so that a resumed stream must read those too. */
  get needsHistory(): boolean {
    return this.#messages !== undefined;
  }

  frames(event: LoggedEvent): Frame[] {
    if (isRunLifecycle(event)) return lifecycleFrames(event, event.data);
    const { channel, node, namespace = [] } = event;
    if (event.only === "thread") return [];
    // A node's own model and tool calls are logged beneath it, and belong to the graph that it is in.
    const path = node && (channel === "messages" || channel === "tools") ? namespace.slice(0, -1) : namespace;
    const hidden = path.length > 0 && !this.subgraphs && channel !== "lifecycle";
    const frames = [...(hidden ? [] : this.#plain(event)), ...(this.#messages?.frames(event, hidden) ?? [])];
    if (this.namespaces.length > 0 && !this.namespaces.some((wanted) => inNamespace(wanted, path, channel))) return [];
    return frames.map(({ event: name, data }) => {
      // Clients know the cumulative mode's events by their whole names.
      return { event: name.includes("/") ? name : [name, ...path].join("|").replace(/[\r\n]/g, " "), data };
    });
  }

  #plain(event: LoggedEvent): Frame[] {
    const { channel } = event;
    if (channel === "messages" || channel === "checkpoints") return [];
    const frames = this.modes.includes(channel) ? [{ event: channel, data: payloadOf(event) }] : [];
    if (channel !== "debug" || !this.modes.includes("checkpoints")) return frames;
    const { type, payload } = event.data as JsonObject;
    return type === "checkpoint" ? [...frames, { event: "checkpoints", data: payload }] : frames;
  }
}
