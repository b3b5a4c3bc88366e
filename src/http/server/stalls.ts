import type { Socket } from "node:net";
import type { MiddlewareHandler } from "hono";
import type { Log } from "../../platform/lifecycle/log.js";
import type { Call, Environment } from "../context.js";
import { cut, whenClosed } from "./connection.js";
import { readSendQueues } from "./send-queues.js";

const LOOKS_PER_LIMIT = 6;

/** The last look that found the connection moving, and how far it had got by then. */
interface Progress {
  mark?: string;
  looksSince: number;
}

function waitsForReader({ env: { incoming } }: Call): boolean {
  return incoming.socket.writableLength > 0;
}

/** A full buffer means that the server has yet to read, which is not the sender's doing. */
function waitsForSender({ env: { incoming } }: Call): boolean {
  return !incoming.complete && incoming.readableLength < incoming.readableHighWaterMark;
}

/** Node counts a write only once all of it has gone. Its handle knows how much of it is left. */
function written(socket: Socket & { _handle?: { writeQueueSize?: number } }): string {
  return `${socket.bytesWritten - socket.writableLength} ${socket._handle?.writeQueueSize}`;
}

/** It goes past the response, which the route still holds. */
function refuseSender(socket: Socket, seconds: number): void {
  const message = `Nothing more of the request's body came for ${seconds} s (limits.stallSeconds). Send it again.`;
  const body = JSON.stringify({ error: "RequestStalled", message });
  const headers = `connection: close\r\ncontent-type: application/json\r\ncontent-length: ${body.length}`;
  socket.write(`HTTP/1.1 408 Request Timeout\r\n${headers}\r\n\r\n${body}`);
  socket.destroy();
}

/** Drops a connection whose client, for this long, takes nothing of what waits for it or sends nothing of its body. */
export function dropStalled(seconds: number, log: Log): MiddlewareHandler<Environment> {
  const calls = new Map<Call, Progress>();
  let scheduled = false;

  function schedule(): void {
    if (scheduled || calls.size === 0) return;
    scheduled = true;
    setTimeout(look, (seconds * 1000) / LOOKS_PER_LIMIT).unref();
  }

  /** Looks are counted and not timed, so that a server that was itself held up blames nobody. */
  async function look(): Promise<void> {
    const queued = [...calls.keys()].some(waitsForReader) ? await readSendQueues() : undefined;
    for (const [c, progress] of calls) {
      const { socket } = c.env.incoming;
      const reader = waitsForReader(c);
      const sent = waitsForSender(c) ? String(socket.bytesRead) : undefined;
      const mark = reader ? `${written(socket)} ${queued?.(socket)}` : sent;
      progress.looksSince = mark !== undefined && mark === progress.mark ? progress.looksSince + 1 : 0;
      progress.mark = mark;
      if (progress.looksSince < LOOKS_PER_LIMIT || socket.destroyed) continue;
      log.info({ path: c.req.path }, `Dropped a client that ${reader ? "read" : "sent"} nothing for ${seconds} s`);
      // A response with no socket waits behind another, which is being sent.
      if (reader || c.env.outgoing.headersSent || !c.env.outgoing.socket) cut(socket);
      else refuseSender(socket, seconds);
    }
    scheduled = false;
    schedule();
  }

  return (c, next) => {
    calls.set(c, { looksSince: 0 });
    whenClosed(c, () => calls.delete(c));
    schedule();
    return next();
  };
}
