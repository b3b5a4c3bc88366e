import { Hono } from "hono";
import { z } from "zod";
import { cancelling, listing, runOptions } from "../../client/wire/runs.js";
import type { Run } from "../../engine/runs/rows.js";
import type { Call, Environment, Services } from "../context.js";
import { idempotencyKeyOf } from "../idempotency.js";
import { paged } from "../paging.js";
import { readBody, readList, readQuery, select } from "../requests.js";
import { RunAnswers, STARTING_PATHS } from "../wire/run-answers.js";
import { runToWire } from "../wire/run-wire.js";
import { submissionOf } from "../wire/submission.js";

/** The runs of a thread. */
export function runRoutes(services: Services): Hono<Environment> {
  const { admission, cancellation, runs, threads } = services;
  const answers = new RunAnswers(services, ({ thread_id, run_id }) => `/threads/${thread_id}/runs/${run_id}`);
  const threadId = (c: Call): string => c.req.param("thread") ?? "";
  const find = (c: Call): Promise<Run> => runs.get(c.var.principal, threadId(c), c.req.param("run") ?? "");

  return new Hono<Environment>()
    .on("POST", STARTING_PATHS, async (c) => {
      const options = await readBody(c, runOptions);
      const submission = await submissionOf(c, services, options, threadId(c));
      const run = await admission.submit(c.var.principal, { ...submission, idempotencyKey: idempotencyKeyOf(c) });
      return answers.started(c, run, options);
    })
    .get("/", async (c) => {
      const query = readQuery(c, listing);
      const thread = await threads.get(c.var.principal, threadId(c));
      const found = await paged(c, query, (query) => runs.list(thread, query));
      const fields = readList(c, "select", z.string());
      return c.json(found.map((run) => select(runToWire(run, c.var.principal), fields)));
    })
    .get("/:run", async (c) => c.json(runToWire(await find(c), c.var.principal)))
    .delete("/:run", async (c) => {
      await runs.delete(c.var.principal, threadId(c), c.req.param("run"));
      return c.body(null, 204);
    })
    .get("/:run/join", async (c) => answers.join(c, await find(c)))
    .get("/:run/stream", async (c) => answers.joinStream(c, await find(c)))
    .post("/:run/cancel", async (c) => {
      const { action, wait, reason } = readQuery(c, cancelling);
      const run = await cancellation.cancel(c.var.principal, threadId(c), c.req.param("run"), action, reason);
      if (wait) await runs.ended(run, c.req.raw.signal);
      return c.body(null, wait ? 204 : 202);
    });
}
