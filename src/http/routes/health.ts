import { Hono } from "hono";
import { TidemarkError } from "../../platform/errors.js";
import { abortable } from "../../platform/lifecycle/latch.js";
import type { Environment, Services } from "../context.js";

const DATABASE_PATIENCE_MS = 3000;

/** For probes, so they need no key. Restarting mends no drain, disk or database, so only readiness tells of those. */
export function healthRoutes({ stopping, diskProblem, pingDatabase }: Services): Hono<Environment> {
  // However many ask, they share one question. It is given up in time, since its connection may never answer again.
  let ping: Promise<unknown> | undefined;
  return new Hono<Environment>()
    .get("/live", (c) => c.json({ ok: true }))
    .on("GET", ["/ready", "/ok"], async (c) => {
      if (stopping.aborted) throw new TidemarkError("ShuttingDown", "unavailable", "The server is shutting down.");
      const full = diskProblem();
      if (full) throw full;
      ping ??= abortable(pingDatabase(), AbortSignal.timeout(DATABASE_PATIENCE_MS)).finally(() => {
        ping = undefined;
      });
      await ping.catch(() => {
        throw new TidemarkError("DatabaseUnavailable", "unavailable", "The database does not answer.");
      });
      return c.json({ ok: true });
    });
}

export function metricsRoutes({ metrics: { registry } }: Services): Hono<Environment> {
  return new Hono<Environment>().get("/metrics", async (c) =>
    c.body(await registry.metrics(), 200, { "content-type": registry.contentType }),
  );
}
