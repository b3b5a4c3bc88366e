import { Hono } from "hono";
import { id } from "../../client/wire/fields.js";
import { THREAD_MODES } from "../../client/wire/streams.js";
import { choice } from "../../platform/config/suggestions.js";
import type { Call, Environment, Services } from "../context.js";
import type { Caller } from "../protocol/caller.js";
import { command, execute } from "../protocol/commands.js";
import { filter } from "../protocol/filter.js";
import { failure, success } from "../protocol/replies.js";
import { ProtocolSocket } from "../protocol/socket.js";
import { subscribe, subscribedEvents } from "../protocol/subscriptions.js";
import { check, readBody, readList } from "../requests.js";
import { acceptWebSocket } from "../server/upgrades.js";
import { formatCursor, readCursor } from "../streams/run-stream.js";
import { eventStream } from "../streams/streaming.js";
import { threadStream } from "../streams/thread-stream.js";

/** The streams of a whole thread, and the thread protocol's commands. */
export function streamRoutes(services: Services): Hono<Environment> {
  const { threads, threadLog, log } = services;

  /** The thread need not exist yet. */
  function callerOf(call: Call): Caller {
    const threadId = check(id, call.req.param("thread"), "The thread's id").toLowerCase();
    const { owner, filter } = call.var.principal;
    return { call, services, thread: { owner, threadId, filter } };
  }

  async function follow(c: Call): Promise<Response> {
    const { principal } = c.var;
    const mode = choice(THREAD_MODES);
    const modes = readList(c, "stream_mode", mode) ?? readList(c, "stream_modes", mode) ?? ["run_modes" as const];
    const thread = await threads.get(principal, c.req.param("thread") ?? "");
    const ref = { owner: principal.owner, threadId: thread.thread_id };
    const now = await threadLog.bounds(ref);
    const lastEventId = c.req.header("last-event-id") || c.req.query("last_event_id");
    const cursor = lastEventId ? readCursor(lastEventId, now.last, "thread") : { seq: now.last, frames: 0 };
    const { runStart } = lastEventId ? await threadLog.bounds(ref, cursor.seq) : now;
    const query = new URLSearchParams({ last_event_id: formatCursor(cursor) });
    for (const name of modes) query.append("stream_mode", name);
    return eventStream(c, log, {
      headers: { location: `/threads/${thread.thread_id}/stream?${query}` },
      chunks: (signal) => threadStream(services, { principal, thread, modes, cursor, runStart }, signal),
    });
  }

  return new Hono<Environment>()
    .get("/:thread/stream", follow)
    .post("/:thread/commands", async (c) => {
      const caller = callerOf(c);
      const asked = await readBody(c, command);
      return execute(caller, asked).then(
        (outcome) => c.json(success(asked.id, caller.thread.threadId, outcome)),
        (error) => c.json(failure(asked.id, error, log)),
      );
    })
    .post("/:thread/stream/events", async (c) => {
      const caller = callerOf(c);
      // The start is chosen before the headers are sent, since a client may start a run as soon as it has them.
      const subscription = await subscribe(services, caller.thread, await readBody(c, filter), "sse");
      return eventStream(c, log, {
        async *chunks(signal) {
          for await (const events of subscribedEvents(caller, [subscription], signal)) {
            yield events
              .map((event) => `event: ${event.method}\ndata: ${JSON.stringify(event)}\nid: ${event.event_id}\n\n`)
              .join("");
          }
        },
        describe: ({ message }) => {
          return `event: error\ndata: ${JSON.stringify({ type: "error", id: null, error: "unknown_error", message })}\n\n`;
        },
      });
    })
    .get("/:thread/stream/events", (c) => {
      const caller = callerOf(c);
      return acceptWebSocket(c, (socket) => new ProtocolSocket(socket, caller).start());
    });
}
