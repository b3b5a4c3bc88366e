import type { LoggedEvent } from "../../engine/events/event.js";
import type { ThreadLog } from "../../engine/events/thread-log.js";
import { isJsonObject, type JsonObject } from "../../platform/json.js";
import type { ProtocolEvent } from "./events.js";

/**
 * Takes back the messages that a lost attempt streamed and never stored. These events go before `restored`, the
 * values with which the next attempt begins.
 */
export async function withdrawals(log: ThreadLog, threadId: string, restored: LoggedEvent): Promise<ProtocolEvent[]> {
  const started = new Set<string>();
  const unfinished = new Map<string, LoggedEvent>();
  for await (const event of log.read({ thread_id: threadId, run_id: restored.runId }, "messages")) {
    if (event.seq > restored.seq) break;
    if (!event.messageId) continue;
    started.add(event.messageId);
    const kind = (event.data as JsonObject).event;
    if (kind === "message-finish" || kind === "error" || event.attempt < restored.attempt - 1) {
      unfinished.delete(event.messageId);
    } else unfinished.set(event.messageId, event);
  }
  const made = (name: string, method: string, params: Omit<ProtocolEvent["params"], "timestamp">): ProtocolEvent => {
    const timestamp = restored.createdAt.getTime();
    return { type: "event", event_id: `${restored.eventId}:${name}`, method, params: { ...params, timestamp } };
  };
  const events = [...unfinished.values()].map(({ seq, namespace = [], node, data }) => {
    const message = "The attempt that was writing this message was lost. The run goes on from its last step.";
    const error = { event: "error", code: "attempt_lost", message, run_id: (data as JsonObject).run_id };
    return made(String(seq), "messages", { namespace, node, data: error });
  });

  // SDK 1.11 drops a streamed message only once a state has held it and the next one does not.
  const values = isJsonObject(restored.data) ? restored.data : {};
  const kept = values.messages ?? [];
  if (!Array.isArray(kept)) return events;
  for (const message of kept) started.delete(message?.id);
  if (started.size === 0) return events;
  const messages = [...kept, ...[...started].map((id) => ({ type: "ai", id, content: "" }))];
  return [...events, made("withdrawn", "values", { namespace: [], data: { ...values, messages } })];
}
