import { isRunLifecycle } from "../../engine/events/event.js";
import type { ThreadEntry, ThreadLog } from "../../engine/events/thread-log.js";
import { isJsonObject, type JsonObject } from "../../platform/json.js";
import { type ProtocolEvent, standIn, toProtocol } from "./events.js";
import { withdrawals } from "./withdrawal.js";

type RunEntry = Extract<ThreadEntry, { run: unknown }>;

function findCall(values: unknown, id: unknown): JsonObject | undefined {
  const messages = isJsonObject(values) && Array.isArray(values.messages) ? values.messages : [];
  return messages.flatMap((message) => message?.tool_calls ?? []).findLast((call) => call?.id === id);
}

/** Turns the entries of one pass over the log into events. */
export class Translator {
  /** The run that is in progress, as far as this reader has seen. */
  #open: string | undefined;
  #takenOver = false;
  /** The calls that this attempt has started, if the reader has seen all of it. */
  #started: Set<unknown> | undefined;
  #values: unknown;

  constructor(
    private readonly log: ThreadLog,
    private readonly threadId: string,
  ) {}

  async events(entry: RunEntry): Promise<ProtocolEvent[]> {
    const { run } = entry;
    if (entry.type === "erased") {
      this.#open = undefined;
      return [standIn(run, "erased", new Date(), { event: "interrupted", status: "interrupted" })];
    }
    if (entry.type === "gap") {
      this.#open = run.runId;
      this.#started = undefined;
      return [standIn(run, `gap:${entry.through}`, entry.at, { event: "running", evicted_through: entry.through })];
    }
    const { event } = entry;
    const wire = toProtocol(event, run);
    if (!wire) return [];
    if (isRunLifecycle(event)) {
      // A queued run was cancelled. Clients would take that for the end of the one in progress.
      if (event.attempt === 0 && this.#open) return [];
      this.#open = event.data.status ? undefined : run.runId;
      this.#takenOver = !event.data.status && event.attempt > 1;
      this.#started = new Set();
      return [wire];
    }
    this.#open = run.runId;
    if (wire.params.namespace.length > 0) return [wire];
    if (wire.method === "tools") return [...this.#missingStart(wire), wire];
    if (wire.method !== "values") return [wire];
    this.#values = event.data;
    if (!this.#takenOver) return [wire];
    this.#takenOver = false;
    return [...(await withdrawals(this.log, this.threadId, event)), wire];
  }

  /** A call that waited for approval began in an earlier run, and clients ignore the end of one that they never saw. */
  #missingStart({ event_id, params }: ProtocolEvent): ProtocolEvent[] {
    const { event, tool_call_id } = params.data as JsonObject;
    if (!this.#started || this.#started.has(tool_call_id)) return [];
    this.#started.add(tool_call_id);
    const call = event === "tool-started" ? undefined : findCall(this.#values, tool_call_id);
    if (!call) return [];
    const data = { event: "tool-started", tool_call_id, tool_name: call.name, input: call.args };
    return [{ type: "event", event_id: `${event_id}:started`, method: "tools", params: { ...params, data } }];
  }
}
