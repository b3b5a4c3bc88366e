import type { Command } from "../../client/wire/protocol.js";
import type { Caller, Handler } from "./caller.js";
import { CommandError, type Outcome } from "./replies.js";

/** Carries out a command that is the same over HTTP and on a WebSocket. */
export type Execute = (caller: Caller, command: Command) => Promise<Outcome>;

export function executing(byMethod: Record<string, Handler>): Execute {
  const handlers = new Map(Object.entries(byMethod));
  return async (caller, { method, params }) => {
    const handler = handlers.get(method);
    // As in a request's body, a null is an absent field, unless it is the answer to an interrupt.
    const given = Object.entries(params).filter(([key, value]) => value !== null || key === "response");
    if (handler) return handler(caller, Object.fromEntries(given));
    if (/^subscription\.(subscribe|unsubscribe|reconnect)$/.test(method)) {
      throw new CommandError("not_supported", `${method} needs a WebSocket. Over HTTP, POST to stream/events.`);
    }
    const known = [...handlers.keys()].join(", ");
    throw new CommandError("unknown_command", `There is no command ${JSON.stringify(method)}. Use one of ${known}.`);
  };
}
