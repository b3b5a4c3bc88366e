import { isRunLifecycle, type LoggedEvent, type RunLifecycle } from "../../engine/events/event.js";
import { runEventId } from "../../engine/events/stored.js";
import type { LoggedRun } from "../../engine/events/thread-log.js";
import { isJsonObject, type JsonObject } from "../../platform/json.js";

/** An event as the thread protocol sends it. */
export interface ProtocolEvent {
  type: "event";
  event_id: string;
  /** Absent from the few that are not in the log. */
  seq?: number;
  method: string;
  params: { namespace: string[]; timestamp: number; node?: string; data: unknown };
}

/** `undefined` for what only the per-run stream shows, which tells of interrupts in its values and updates. */
function dataOf(event: LoggedEvent, { agent }: LoggedRun): unknown {
  if (isRunLifecycle(event)) return { ...event.data, graph_name: agent };
  const { channel, data } = event;
  if (event.only === "run" || !isJsonObject(data)) return event.only === "run" ? undefined : data;
  if (channel === "updates" && data.node === "__interrupt__") return undefined;
  if (channel === "values" && "__interrupt__" in data) {
    const { __interrupt__, ...values } = data;
    return Object.keys(values).length > 0 ? values : undefined;
  }
  if (channel !== "messages" || !isJsonObject(data.delta) || data.delta.type !== "tool-call-delta") return data;
  // SDK 1.11 fails on this kind of delta. It and later ones read the same from `content`.
  return { ...data, content: { type: "tool_call_chunk", args: data.delta.args } };
}

export function toProtocol(event: LoggedEvent, run: LoggedRun): ProtocolEvent | undefined {
  const data = dataOf(event, run);
  if (data === undefined) return undefined;
  const { eventId: event_id, seq, channel: method, namespace = [], node, createdAt } = event;
  return { type: "event", event_id, seq, method, params: { namespace, timestamp: createdAt.getTime(), node, data } };
}

/** Stands in for a lifecycle event of the run that the log has lost. */
export function standIn(run: LoggedRun, name: string, at: Date, data: RunLifecycle & JsonObject): ProtocolEvent {
  const params = { namespace: [], timestamp: at.getTime(), data: { ...data, graph_name: run.agent } };
  return { type: "event", event_id: runEventId(run.runId, name), method: "lifecycle", params };
}
