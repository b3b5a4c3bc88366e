import { Hono } from "hono";
import { period } from "../../client/wire/operations.js";
import type { AttemptHistory } from "../../engine/runs/attempt-history.js";
import type { Replicas } from "../../workflows/operations/replicas.js";
import type { StorageSamples } from "../../workflows/operations/storage-samples.js";
import type { Environment, Services } from "../context.js";
import { readQuery } from "../requests.js";

export interface Monitoring {
  replicas: Replicas;
  samples: StorageSamples;
  attempts: AttemptHistory;
}

export function monitoringRoutes({ runs }: Services, { replicas, samples, attempts }: Monitoring): Hono<Environment> {
  return new Hono<Environment>()
    .get("/operations/replicas", async (c) => c.json(await replicas.list()))
    .get("/operations/storage", async (c) => {
      const { owner = null, hours } = readQuery(c, period);
      return c.json(await samples.list(owner, hours));
    })
    .get("/threads/:thread/runs/:run/attempts", async (c) => {
      const run = await runs.get(c.var.principal, c.req.param("thread"), c.req.param("run"));
      return c.json(await attempts.of(run, c.req.raw.signal));
    });
}
