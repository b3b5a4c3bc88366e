// The end of a call's connection: hearing of it, and bringing it about.
import type { Socket } from "node:net";
import { TidemarkError } from "../../platform/errors.js";
import type { Call } from "../context.js";

const cutSockets = new WeakSet<Socket>();
const signals = new WeakMap<Call["env"], AbortSignal>();

/** A WebSocket leaves its response behind, and one that waits behind another never closes, so the socket tells too. */
export function whenClosed({ env: { incoming, outgoing } }: Call, closed: () => void): void {
  const { socket } = incoming;
  let open = true;
  const finish = (): void => {
    // A connection that closes ends its response from within the same event, so both listeners are called.
    if (!open) return;
    open = false;
    socket.off("close", finish);
    outgoing.off("close", finish);
    closed();
  };
  socket.once("close", finish);
  outgoing.once("close", finish);
  if (socket.closed || outgoing.destroyed) finish();
}

export function clientGone(): TidemarkError {
  return new TidemarkError("ClientGone", "malformed", "The client has gone.");
}

/** Aborts when the response is over, however it ends. */
export function whenOver(c: Call): AbortSignal {
  const known = signals.get(c.env);
  if (known) return known;
  const over = new AbortController();
  signals.set(c.env, over.signal);
  whenClosed(c, () => over.abort(clientGone()));
  return over.signal;
}

export function afterwards(c: Call, cleanUp: () => void): void {
  const over = whenOver(c);
  if (over.aborted) cleanUp();
  else over.addEventListener("abort", cleanUp);
}

/** Breaks a connection. It is reset, since to a client or proxy of HTTP/1.0 an orderly close ends a whole answer. */
export function cut(socket: Socket): void {
  cutSockets.add(socket);
  try {
    socket.resetAndDestroy();
  } catch {
    // Only plain TCP can be reset.
    socket.destroy();
  }
}

/** Whether the server broke this call's connection, and not its client. */
export function wasCut({ env }: Call): boolean {
  return cutSockets.has(env.incoming.socket);
}
