import type { Call } from "../context.js";
import { cut } from "../server/connection.js";

const RECHECK_MS = 1000;

/** Cuts a response that stays open, or a WebSocket, once what let it in no longer holds. */
export function keepWhile({ env: { incoming, outgoing } }: Call, holds: () => Promise<boolean>): void {
  const { socket } = incoming;
  if (socket.destroyed) return;
  const timer = setInterval(async () => {
    if ((await holds().catch(() => false)) || outgoing.writableEnded) return;
    cut(socket);
  }, RECHECK_MS);
  const stop = (): void => {
    clearInterval(timer);
    socket.off("close", stop);
  };
  socket.once("close", stop);
  outgoing.once("close", stop);
}
