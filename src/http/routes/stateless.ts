import { Hono } from "hono";
import type { RunOptions } from "../../client/wire/runs.js";
import { batch, cancellingMany, runOptions, selection } from "../../client/wire/runs.js";
import type { Run } from "../../engine/runs/rows.js";
import type { StatelessSubmission } from "../../engine/runs/stateless.js";
import { only } from "../../platform/db/database.js";
import type { Call, Environment, Services } from "../context.js";
import { idempotencyKeyOf } from "../idempotency.js";
import { readBody, readQuery } from "../requests.js";
import { RunAnswers, STARTING_PATHS } from "../wire/run-answers.js";
import { runToWire } from "../wire/run-wire.js";
import { submissionOf } from "../wire/submission.js";

/** Runs that are not addressed through a thread. */
export function statelessRoutes(services: Services): Hono<Environment> {
  const { stateless, cancellation, runs } = services;
  const answers = new RunAnswers(services, ({ run_id }) => `/runs/${run_id}`);
  // The address of a run whose thread stays names that thread, since `wait` has no other way to tell it.
  const keptAnswers = new RunAnswers(services, ({ thread_id, run_id }) => `/threads/${thread_id}/runs/${run_id}`);
  const find = (c: Call): Promise<Run> => runs.find(c.var.principal, c.req.param("run") ?? "");

  async function submit(c: Call, all: RunOptions[]): Promise<Run[]> {
    const idempotencyKey = idempotencyKeyOf(c);
    const submissions: StatelessSubmission[] = [];
    for (const options of all) {
      const submission = await submissionOf(c, services, options, "");
      submissions.push({ ...submission, idempotencyKey, completion: options.on_completion });
    }
    return stateless.submit(c.var.principal, submissions);
  }

  return new Hono<Environment>()
    .on("POST", STARTING_PATHS, async (c) => {
      const options = await readBody(c, runOptions);
      const run = only(await submit(c, [options]));
      const kept = stateless.keepsThread(run.graph_id, options.on_completion);
      return (kept ? keptAnswers : answers).started(c, run, options);
    })
    .post("/batch", async (c) => {
      const started = await submit(c, await readBody(c, batch));
      return c.json(started.map((run) => runToWire(run, c.var.principal)));
    })
    .post("/cancel", async (c) => {
      const { action } = readQuery(c, cancellingMany);
      await cancellation.cancelMany(c.var.principal, await readBody(c, selection), action);
      return c.body(null, 204);
    })
    .get("/:run", async (c) => c.json(runToWire(await find(c), c.var.principal)))
    .get("/:run/join", async (c) => answers.join(c, await find(c)))
    .get("/:run/stream", async (c) => answers.joinStream(c, await find(c)));
}
