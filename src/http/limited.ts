// What the configuration's `limits` section does to each call.

import type { MiddlewareHandler } from "hono";
import { OpenStreams } from "../engine/limits/open-streams.js";
import type { RequestRate } from "../engine/limits/request-rate.js";
import type { LimitSettings } from "../engine/limits/settings.js";
import type { CallLimits, Environment } from "./context.js";
import { routeAhead } from "./serve.js";
import { whenClosed } from "./server/connection.js";

/** It comes after the caller is known, and before any route has read a body or started a run. */
export function limited(settings: LimitSettings, rate: RequestRate): MiddlewareHandler<Environment> {
  const limits: CallLimits = { ...settings, rate };
  const streams = new OpenStreams(settings);
  return (c, next) => {
    const { owner } = c.var.principal;
    c.set("limits", limits);
    limits.rate.spend(owner);
    if (routeAhead(c)?.staysOpen) whenClosed(c, streams.open(owner));
    return next();
  };
}
