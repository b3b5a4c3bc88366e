import { Hono } from "hono";
import { changes, checkedHere, filter, RUN_OPTIONS, required, search } from "../../client/wire/crons.js";
import { jsonObject } from "../../client/wire/fields.js";
import { runOptions } from "../../client/wire/runs.js";
import type { CronChanges, NewCron } from "../../engine/crons/crons.js";
import type { ReadPayload } from "../../engine/crons/launcher.js";
import type { Cron } from "../../engine/crons/rows.js";
import type { JsonObject } from "../../platform/json.js";
import type { Call, Environment, Services } from "../context.js";
import { createOnce } from "../idempotency.js";
import { check, readBody, select } from "../requests.js";
import { toSubmission } from "../wire/run-options.js";

const NULLABLE = ["end_time", "timezone", "webhook"];

export const readPayload: ReadPayload = (payload, threadId) =>
  toSubmission(check(runOptions, payload, "body"), threadId);

async function readChanges(body: JsonObject, { webhooks }: Services): Promise<CronChanges> {
  const { webhook } = check(checkedHere, body, "body");
  if (webhook) await webhooks.check(webhook);
  const options = Object.entries(body).filter(([key]) => RUN_OPTIONS.includes(key));
  const payload = Object.fromEntries(options.map(([key, value]) => [key, value ?? undefined]));
  return { ...check(changes, body, "body"), payload };
}

export function cronRoutes(services: Services): Hono<Environment> {
  const { crons } = services;

  function toWire(stored: Cron): object {
    const { owner, revision: _, saved_by: _user, now: _now, graph_id: _agent, payload, ...cron } = stored;
    const { assistant_id, thread_id, metadata } = cron;
    const { on_run_completed: _asked, ...options } = payload;
    return {
      ...cron,
      user_id: owner,
      payload: { ...options, assistant_id, metadata },
      ...(thread_id === null && { on_run_completed: crons.completionOf(stored) }),
    };
  }

  async function create(c: Call, thread_id: string | null): Promise<Response> {
    const body = await readBody(c, jsonObject);
    // Whoever names a strategy for a busy thread wants it used, and not the tick skipped.
    const on_overlap = thread_id && body.multitask_strategy ? "run" : "skip";
    const wanted: NewCron = {
      thread_id,
      timezone: null,
      end_time: null,
      enabled: true,
      metadata: {},
      payload: {},
      on_overlap,
      on_missed: "run_once",
      ...(await readChanges(body, services)),
      ...check(required, body, "body"),
    };
    const cron = await createOnce(c, services, body, {
      make: (receipt) => crons.create(c.var.principal, wanted, receipt),
      find: (cronId) => crons.get(c.var.principal, cronId),
    });
    return c.json(toWire(cron));
  }

  return new Hono<Environment>()
    .post("/threads/:thread/runs/crons", (c) => create(c, c.req.param("thread")))
    .post("/runs/crons", (c) => create(c, null))
    .post("/runs/crons/search", async (c) => {
      const query = await readBody(c, search);
      const found = await crons.search(c.var.principal, { ...query, limit: query.limit + 1 });
      if (found.length > query.limit) c.header("x-pagination-next", String(query.offset + query.limit));
      return c.json(found.slice(0, query.limit).map((cron) => select(toWire(cron), query.select)));
    })
    .post("/runs/crons/count", async (c) => c.json(await crons.count(c.var.principal, await readBody(c, filter))))
    .get("/runs/crons/:cron", async (c) => c.json(toWire(await crons.get(c.var.principal, c.req.param("cron")))))
    .patch("/runs/crons/:cron", async (c) => {
      const given = await readChanges(await readBody(c, jsonObject, NULLABLE), services);
      return c.json(toWire(await crons.update(c.var.principal, c.req.param("cron"), given)));
    })
    .delete("/runs/crons/:cron", async (c) => {
      await crons.delete(c.var.principal, c.req.param("cron"));
      return c.body(null, 204);
    });
}
