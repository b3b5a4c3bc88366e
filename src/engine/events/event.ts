import type { JsonObject } from "../../platform/json.js";

/**
 * Something that happened in a run, in the terms of the Agent Server's thread protocol. The per-run stream is derived
 * from these, so an agent describes its work once.
 */
export interface RunEvent {
  /**
   * `lifecycle`, `values`, `updates`, `messages`, `tools`, `tasks`, `input.requested`, `input.answered`, `checkpoints`
   * or `custom`. The per-run stream also has `debug` and `events`.
   */
  channel: string;
  /** The path of subgraphs or subagents that it came from. Empty or absent at the root. */
  namespace?: string[];
  /** The graph node that a `messages` or `tools` event came from. */
  node?: string;
  /** The message that it adds to, so that each event can be shown without those before it. */
  messageId?: string;
  /** On a message's first event: the metadata of the model call or node that it came from. */
  metadata?: JsonObject;
  /** Set when only the thread protocol, or only the per-run stream, shows it. */
  only?: "thread" | "run";
  /** The payload of an update or a custom event for the per-run stream, where `data` does not tell it. */
  original?: { payload: unknown };
  data: unknown;
}

export interface LoggedEvent extends RunEvent {
  /** Rises through all of a thread's runs. Never changes. */
  seq: number;
  /** The same on every replay and replica. */
  eventId: string;
  runId: string;
  attempt: number;
  createdAt: Date;
}

/** The data of a run's own `lifecycle` events. Those with a `status` end it. */
export interface RunLifecycle {
  event: "running" | "completed" | "interrupted" | "failed";
  status?: string;
  error?: string;
  error_name?: string;
}

export function isRunLifecycle(event: RunEvent): event is RunEvent & { data: RunLifecycle } {
  return event.channel === "lifecycle" && !event.namespace?.length;
}

/** One of Tidemark's own events, which clients get in the `custom` stream mode. */
export function ownEvent(payload: JsonObject): RunEvent {
  return { channel: "custom", data: { name: "tidemark", payload } };
}

/** Tells the people who watch the run, and not the agent. */
export function noticeEvent(message: string): RunEvent {
  return ownEvent({ type: "notice", message });
}

export function threadTopic(threadId: string): string {
  return `thread:${threadId}`;
}
