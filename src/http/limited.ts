// What the configuration's `limits` section does to each call.
import type { MiddlewareHandler } from "hono";
import { OpenStreams } from "../engine/limits/open-streams.js";
import { RequestRate } from "../engine/limits/request-rate.js";
import type { LimitSettings } from "../engine/limits/settings.js";
import type { Call, Environment } from "./context.js";

/** The routes that answer with an event stream, a wait or a WebSocket. */
const STAYS_OPEN = /^\/(runs|threads\/[^/]+)\/(.+\/)?(stream|stream\/events|wait|join)$/;

export interface CallLimits extends LimitSettings {
  rate: RequestRate;
}

/** A WebSocket leaves its response behind, so only its connection tells when it is over. */
function whenClosed({ env: { incoming, outgoing } }: Call, closed: () => void): void {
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
  if (socket.closed) finish();
}

/** It comes after the caller is known, and before any route has read a body or started a run. */
export function limited(settings: LimitSettings): MiddlewareHandler<Environment> {
  const limits: CallLimits = { ...settings, rate: new RequestRate(settings) };
  const streams = new OpenStreams(settings);
  return (c, next) => {
    const { owner } = c.var.principal;
    c.set("limits", limits);
    limits.rate.spend(owner);
    if (STAYS_OPEN.test(c.req.path)) whenClosed(c, streams.open(owner));
    return next();
  };
}
