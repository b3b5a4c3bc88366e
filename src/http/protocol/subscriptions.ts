import type { Filter } from "../../client/wire/protocol.js";
import { isRunLifecycle } from "../../engine/events/event.js";
import type { Replay, Replays } from "../../engine/events/replays.js";
import type { ThreadLog, ThreadRef } from "../../engine/events/thread-log.js";
import type { ScreenFor } from "../access/screen.js";
import type { Caller } from "./caller.js";
import type { ProtocolEvent } from "./events.js";
import { loggedChannels, matches, watchesOnly } from "./filter.js";
import { Translator } from "./translator.js";

export interface Subscription {
  filter: Filter;
  /** Its `after` moves on as events are sent. */
  place: Replay;
}

export class Subscriber {
  constructor(
    private readonly threadLog: ThreadLog,
    private readonly replays: Replays,
    private readonly screenFor: ScreenFor,
  ) {}

  /**
   * On a WebSocket an answer to an interrupt arrives before the subscriptions that are made with it. Over HTTP they race,
   * so there an interrupted run's output is held back like any other. Its interrupts never are.
   */
  async subscribe(thread: ThreadRef, filter: Filter, transport: "sse" | "websocket"): Promise<Subscription> {
    if (filter.since !== undefined) return { filter, place: { after: filter.since, fromRun: 0 } };
    const place = await this.replays.plan(thread);
    const atOnce = place.unlessFollowed?.hasQuestion && (transport === "websocket" || watchesOnly(filter));
    return { filter, place: atOnce ? { ...place, unlessFollowed: undefined } : place };
  }

  /**
   * Yields the events that any of one connection's subscriptions is due, each once and in the log's order, until the
   * signal aborts. Whatever it yields counts as sent.
   */
  async *events(
    { call, thread }: Caller,
    subscriptions: Subscription[],
    signal: AbortSignal,
  ): AsyncGenerator<ProtocolEvent[]> {
    const { threadLog, replays } = this;
    const starts = await Promise.all(subscriptions.map(({ place }) => replays.settle(thread, place, signal)));
    if (signal.aborted || subscriptions.length === 0) return;
    for (const [index, subscription] of subscriptions.entries()) subscription.place = starts[index] as Replay;

    const after = Math.min(...starts.map((start) => start.after));
    const channels = subscriptions.flatMap(({ filter }) => loggedChannels(filter));
    // The translator needs the state to make sense of these.
    if (channels.includes("messages") || channels.includes("tools")) channels.push("values");
    const translator = new Translator(threadLog, thread.threadId);
    const screen = this.screenFor(call.var.principal);
    let watched: string | undefined;
    for await (const entry of threadLog.follow(thread, { after, channels, signal })) {
      if (entry.type === "current") continue;
      if (entry.type === "deleted") {
        for (const { place } of subscriptions) place.after = 0;
        continue;
      }
      const { runId, position } = entry.run;
      const seq = entry.type === "event" ? entry.event.seq : entry.type === "gap" ? entry.through : undefined;
      const due = subscriptions.filter(({ place }) => position >= place.fromRun && (seq ?? Infinity) > place.after);
      if (due.length === 0) continue;
      const shown =
        entry.type === "event" ? { ...entry, event: await screen.event(thread.threadId, entry.event) } : entry;
      const events = await translator.events(shown);
      const reads = due.some(({ filter }) => !watchesOnly(filter));
      if (reads && watched !== runId) await replays.watching(runId);
      if (reads) watched = runId;
      if (signal.aborted) return;
      // Noted before the end is sent, so that whatever its reader does next finds the note.
      const logged = entry.type === "event" ? entry.event : undefined;
      const ends = logged && isRunLifecycle(logged) && logged.data.status;
      if (reads && ends) await replays.delivered(runId);
      for (const { place } of due) {
        place.after = seq ?? place.after;
        // An older run may come next: a message that waited for this one to answer a question.
        if (ends && logged.attempt > 0) place.fromRun = 0;
      }
      const asks = logged?.channel === "input.requested";
      const told = due.filter(({ place }) => !asks || logged.seq > (place.settledThrough ?? 0));
      const wanted = events.filter((event) => told.some(({ filter }) => matches(filter, event)));
      if (wanted.length > 0) yield wanted;
    }
  }
}
