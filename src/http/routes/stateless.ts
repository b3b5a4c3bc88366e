import { Hono } from "hono";
import { z } from "zod";
import { CANCEL_ACTIONS, type Run } from "../../engine/runs/rows.js";
import type { StatelessSubmission } from "../../engine/runs/stateless.js";
import { choice } from "../../platform/config/suggestions.js";
import { only } from "../../platform/db/database.js";
import { isJsonObject } from "../../platform/json.js";
import type { Call, Environment, Services } from "../context.js";
import { idempotencyKeyOf } from "../idempotency.js";
import { id, readBody, readQuery, withoutNulls } from "../requests.js";
import { RunAnswers, STARTING_PATHS } from "../wire/run-answers.js";
import { type RunOptions, runOptions } from "../wire/run-options.js";
import { runToWire } from "../wire/run-wire.js";
import { submissionOf } from "../wire/submission.js";

const MAX_BATCH = 500;

/** The JavaScript SDK sends a batch's options as its caller wrote them. */
function inSnakeCase(options: unknown): unknown {
  if (!isJsonObject(options)) return options;
  const rename = (key: string): string => key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  return withoutNulls(Object.fromEntries(Object.entries(options).map(([key, value]) => [rename(key), value])));
}

export const batch = z
  .array(z.unknown(), { error: "must be a list of runs." })
  .min(1)
  .max(MAX_BATCH, `is over the limit of ${MAX_BATCH} runs.`)
  .pipe(z.array(z.preprocess(inSnakeCase, runOptions)));
export const selection = z
  .object({
    thread_id: id.optional(),
    run_ids: z.array(id).max(1000).optional(),
    status: choice(["pending", "running", "all"]).optional(),
  })
  .refine((chosen) => Object.keys(chosen).length > 0, "say which runs, with thread_id, run_ids or status.");
export const cancelling = z.object({ action: choice(CANCEL_ACTIONS).default("interrupt") });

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
      const { action } = readQuery(c, cancelling);
      await cancellation.cancelMany(c.var.principal, await readBody(c, selection), action);
      return c.body(null, 204);
    })
    .get("/:run", async (c) => c.json(runToWire(await find(c), c.var.principal)))
    .get("/:run/join", async (c) => answers.join(c, await find(c)))
    .get("/:run/stream", async (c) => answers.joinStream(c, await find(c)));
}
