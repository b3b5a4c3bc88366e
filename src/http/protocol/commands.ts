import { z } from "zod";
import { jsonObject } from "../../client/wire/fields.js";
import type { Caller, Handler } from "./caller.js";
import { CommandError, type Outcome } from "./replies.js";
import { fork, inject, respond, startRun } from "./run-commands.js";
import { getState, getTree, listCheckpoints } from "./state-commands.js";

export const command = z.object({ id: z.int().min(0), method: z.string().max(100), params: jsonObject.default({}) });
export type Command = z.infer<typeof command>;

const HANDLERS = new Map<string, Handler>([
  ["run.start", startRun],
  ["input.respond", respond],
  ["input.inject", inject],
  ["state.fork", fork],
  ["state.get", getState],
  ["state.listCheckpoints", listCheckpoints],
  ["agent.getTree", getTree],
]);

/** Carries out a command that is the same over HTTP and on a WebSocket. */
export async function execute(caller: Caller, { method, params }: Command): Promise<Outcome> {
  const handler = HANDLERS.get(method);
  // As in a request's body, a null is an absent field, unless it is the answer to an interrupt.
  const given = Object.entries(params).filter(([key, value]) => value !== null || key === "response");
  if (handler) return handler(caller, Object.fromEntries(given));
  if (/^subscription\.(subscribe|unsubscribe|reconnect)$/.test(method)) {
    throw new CommandError("not_supported", `${method} needs a WebSocket. Over HTTP, POST to stream/events.`);
  }
  const known = [...HANDLERS.keys()].join(", ");
  throw new CommandError("unknown_command", `There is no command ${JSON.stringify(method)}. Use one of ${known}.`);
}
