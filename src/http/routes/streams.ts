import { z } from "zod";
import { id } from "../../client/wire/fields.js";
import { command, filter } from "../../client/wire/protocol.js";
import * as wire from "../../client/wire/streams.js";
import type { Runs } from "../../engine/runs/runs.js";
import type { Threads } from "../../engine/threads/threads.js";
import { choice } from "../../platform/config/suggestions.js";
import type { ScreenFor } from "../access/screen.js";
import * as events from "../access/thread-events.js";
import type { Call } from "../context.js";
import { Caller } from "../protocol/caller.js";
import { failure, success } from "../protocol/replies.js";
import { type Protocol, ProtocolSocket } from "../protocol/socket.js";
import { readList } from "../requests.js";
import { area, EVENTS, type Route } from "../route.js";
import { acceptWebSocket } from "../server/upgrades.js";
import { eventId, formatCursor, readCursor, resuming } from "../streams/run-stream.js";
import { eventStream } from "../streams/streaming.js";
import { threadStream } from "../streams/thread-stream.js";

const route = area("Thread streams", "Events across a thread's runs, and the commands of the thread protocol.");

interface Parts extends Protocol {
  threads: Threads;
  runs: Runs;
  screenFor: ScreenFor;
}

export function streamRoutes({ threads, runs, screenFor, ...protocol }: Parts): Route[] {
  const { execute, subscriber, threadLog, log } = protocol;
  const callerOf = (c: Call, threadId: string): Caller => new Caller(c, threadId, threads, runs);
  // The thread need not exist yet. A reader's commands that would change it are refused when they lock it.
  const ofProtocol = {
    access: ["reader", events.follow],
    params: { thread: [id, "The thread's id"] },
    addsNothing: true,
  } as const;

  return [
    route("GET /threads/:thread/stream", {
      name: "streamThread",
      access: ["reader", events.follow],
      staysOpen: true,
      reads: {
        query: z.object({ stream_mode: z.array(z.enum(wire.THREAD_MODES)).optional(), last_event_id: eventId }),
        headers: resuming,
      },
      answer: EVENTS,
      async handle({ c, principal, params }) {
        const mode = choice(wire.THREAD_MODES);
        const modes = readList(c, "stream_mode", mode) ?? readList(c, "stream_modes", mode) ?? ["run_modes" as const];
        const thread = await threads.get(principal, params.thread);
        const ref = { owner: principal.owner, threadId: thread.thread_id };
        const now = await threadLog.bounds(ref);
        const lastEventId = c.req.header("last-event-id") || c.req.query("last_event_id");
        const cursor = lastEventId ? readCursor(lastEventId, now.last, "thread") : { seq: now.last, frames: 0 };
        const { runStart } = lastEventId ? await threadLog.bounds(ref, cursor.seq) : now;
        const query = new URLSearchParams({ last_event_id: formatCursor(cursor) });
        for (const name of modes) query.append("stream_mode", name);
        const following = { principal, thread, modes, cursor, runStart };
        return eventStream(c, log, {
          headers: { location: `/threads/${thread.thread_id}/stream?${query}` },
          chunks: (signal) => threadStream(threadLog, runs, screenFor(principal), following, signal),
        });
      },
    }),
    route("POST /threads/:thread/commands", {
      name: "sendCommand",
      ...ofProtocol,
      body: command,
      answer: wire.Reply,
      handle({ c, params, body }) {
        const caller = callerOf(c, params.thread);
        return execute(caller, body).then(
          (outcome) => success(body.id, caller.thread.threadId, outcome),
          (error) => failure(body.id, error, log),
        );
      },
    }),
    route("POST /threads/:thread/stream/events", {
      name: "subscribeToEvents",
      ...ofProtocol,
      staysOpen: true,
      body: filter,
      answer: EVENTS,
      async handle({ c, params, body }) {
        const caller = callerOf(c, params.thread);
        // The start is chosen before the headers are sent, since a client may start a run as soon as it has them.
        const subscription = await subscriber.subscribe(caller.thread, body, "sse");
        return eventStream(c, log, {
          async *chunks(signal) {
            for await (const due of subscriber.events(caller, [subscription], signal)) {
              yield due
                .map((event) => `event: ${event.method}\ndata: ${JSON.stringify(event)}\nid: ${event.event_id}\n\n`)
                .join("");
            }
          },
          describe: ({ message }) => {
            return `event: error\ndata: ${JSON.stringify({ type: "error", id: null, error: "unknown_error", message })}\n\n`;
          },
        });
      },
    }),
    route("GET /threads/:thread/stream/events", {
      name: "openSocket",
      ...ofProtocol,
      staysOpen: true,
      answer: null,
      also: { 101: "The connection is now a WebSocket, which carries commands, replies and events." },
      handle: ({ c, params }) =>
        acceptWebSocket(c, (socket) => new ProtocolSocket(socket, callerOf(c, params.thread), protocol).start()),
    }),
  ];
}
