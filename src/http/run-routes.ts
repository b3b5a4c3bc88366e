import { Hono } from "hono";
import { z } from "zod";
import { choice } from "../config/suggestions.js";
import { TidemarkError } from "../errors.js";
import { DURABILITIES } from "../runs/executor.js";
import { CANCEL_ACTIONS, MULTITASK_STRATEGIES, RUN_STATUSES, type Run } from "../runs/rows.js";
import type { Call, Environment, Services } from "./context.js";
import { toFailure } from "./errors.js";
import {
  flag,
  id,
  jsonObject,
  metadata,
  page,
  readBody,
  readList,
  readQuery,
  select,
  unsupported,
} from "./requests.js";
import { type Cursor, formatCursor, parseCursor, runStream, START } from "./run-stream.js";
import { STREAM_MODES, StreamModes } from "./stream-modes.js";
import { liveResponse } from "./streaming.js";

const MAX_DELAY_SECONDS = 365 * 24 * 3600;
const MAX_IDEMPOTENCY_KEY = 255;

const streamMode = choice(STREAM_MODES);
const nodes = z.union([z.literal("*"), z.array(z.string())]).optional();
const newRun = z.object({
  assistant_id: z.string(),
  input: z.unknown().optional(),
  command: jsonObject.optional(),
  config: z
    .looseObject({
      configurable: jsonObject.and(z.object({ checkpoint_id: id.nullish() })).optional(),
      recursion_limit: z.int().positive().optional(),
      tags: z.array(z.string()).optional(),
    })
    .default({}),
  context: jsonObject.optional(),
  metadata: metadata.default({}),
  checkpoint_id: id.optional(),
  checkpoint: z.object({ checkpoint_id: id.nullish() }).optional(),
  interrupt_before: nodes,
  interrupt_after: nodes,
  stream_mode: z.preprocess((value) => [value].flat(), z.array(streamMode)).default(["values"]),
  stream_subgraphs: z.boolean().default(false),
  durability: choice(DURABILITIES).optional(),
  checkpoint_during: z.boolean().optional(),
  multitask_strategy: choice(MULTITASK_STRATEGIES).default("enqueue"),
  after_seconds: z.number().min(0).max(MAX_DELAY_SECONDS).default(0),
  if_not_exists: choice(["reject", "create"]).default("reject"),
  on_disconnect: choice(["continue", "cancel"]).default("continue"),
  webhook: unsupported,
  strict_resume: z.literal(false, { error: "this server does not support it." }).optional(),
});

function toWire(run: Run): object {
  const { run_id, thread_id, assistant_id, status, metadata, multitask_strategy, attempt, checkpoint_id, report } = run;
  const { created_at, updated_at, started_at, ended_at } = run;
  return {
    ...{ run_id, thread_id, assistant_id, status, metadata, multitask_strategy, kwargs: run.request, attempt },
    ...{ created_at, updated_at, started_at, ended_at, checkpoint_id, error: ended_at && run.error },
    ...{ usage: report.usage ?? {}, harness: report.harness ?? null, model: report.model ?? null },
  };
}

function pathOf({ thread_id, run_id }: Run): string {
  return `/threads/${thread_id}/runs/${run_id}`;
}

export function runRoutes(services: Services): Hono<Environment> {
  const { admission, cancellation, runs, threads, states, log } = services;
  const threadId = (c: Call): string => c.req.param("thread") ?? "";
  const find = (c: Call): Promise<Run> => runs.get(c.var.principal, threadId(c), c.req.param("run") ?? "");

  async function submit(c: Call): Promise<{ run: Run; cancelOnDisconnect: boolean }> {
    const body = await readBody(c, newRun);
    const { input, command, config, context, interrupt_before, interrupt_after, stream_subgraphs } = body;
    const idempotencyKey = c.req.header("idempotency-key") || undefined;
    if (idempotencyKey && idempotencyKey.length > MAX_IDEMPOTENCY_KEY) {
      throw new TidemarkError(
        "InvalidRequest",
        "invalid",
        `Idempotency-Key is over ${MAX_IDEMPOTENCY_KEY} characters.`,
      );
    }
    const run = await admission.submit(c.var.principal, {
      threadId: threadId(c),
      assistant: body.assistant_id,
      request: {
        ...{ input, command, config, context, interrupt_before, interrupt_after, stream_subgraphs },
        stream_mode: [...new Set(body.stream_mode)],
        checkpoint_id:
          body.checkpoint_id ?? body.checkpoint?.checkpoint_id ?? config.configurable?.checkpoint_id ?? undefined,
        durability: body.durability ?? (body.checkpoint_during === false ? "exit" : undefined),
      },
      metadata: body.metadata,
      strategy: body.multitask_strategy,
      afterSeconds: body.after_seconds,
      createThread: body.if_not_exists === "create",
      idempotencyKey,
    });
    return { run, cancelOnDisconnect: body.on_disconnect === "cancel" };
  }

  /** A connection that the server's own shutdown cuts is not the client leaving. */
  function onDisconnect({ var: { principal } }: Call, run: Run, cancel: boolean): () => void {
    return () => {
      if (!cancel || services.stopping.aborted) return;
      cancellation.cancel(principal, run.thread_id, run.run_id, "interrupt").catch((error) => toFailure(error, log));
    };
  }

  function stream(c: Call, run: Run, modes: string[], cursor: Cursor, cancel: boolean): Response {
    // A client that reconnects before its first event has no id to send, so its place is in the address.
    const query = new URLSearchParams({ last_event_id: formatCursor(cursor) });
    for (const mode of modes) query.append("stream_mode", mode);
    if (cancel) query.set("cancel_on_disconnect", "1");
    return liveResponse(c, {
      headers: {
        "content-type": "text/event-stream",
        "content-location": pathOf(run),
        location: `${pathOf(run)}/stream?${query}`,
      },
      heartbeat: ": heartbeat\n\n",
      chunks: (signal) => runStream(runs, run, new StreamModes(modes, run.request.stream_subgraphs), cursor, signal),
      onDisconnect: onDisconnect(c, run, cancel),
      onError: (error) => {
        const { body } = toFailure(error, log);
        return body.error === "DatabaseUnavailable" ? undefined : `event: error\ndata: ${JSON.stringify(body)}\n\n`;
      },
    });
  }

  function join(c: Call, run: Run, cancel: boolean): Response {
    async function* outcome(signal: AbortSignal): AsyncGenerator<string> {
      const ended = await runs.ended(run, signal);
      if (ended?.error) return yield JSON.stringify({ __error__: ended.error });
      // A run that was cancelled before it stored anything gives the state that it began with, never a later run's.
      const { checkpoint_id, start_from, previous_head_id } = ended ?? {
        ...run,
        checkpoint_id: null,
        start_from: null,
      };
      const own = checkpoint_id ?? start_from ?? previous_head_id;
      const { values, tasks } = own ? await states.at(run, own) : { values: {}, tasks: [] };
      const interrupts = tasks.flatMap((task) => task.interrupts);
      yield JSON.stringify(
        interrupts.length > 0 ? { ...(values as object), __interrupt__: interrupts } : (values ?? {}),
      );
    }
    return liveResponse(c, {
      headers: { "content-type": "application/json", "content-location": pathOf(run) },
      heartbeat: "\n",
      chunks: outcome,
      onDisconnect: onDisconnect(c, run, cancel),
      onError: (error) => JSON.stringify({ __error__: toFailure(error, log).body }),
    });
  }

  const joining = z.object({ cancel_on_disconnect: flag, last_event_id: z.string().optional() });
  return new Hono<Environment>()
    .post("/", async (c) => {
      const { run } = await submit(c);
      return c.json(toWire(run), 200, { "content-location": pathOf(run) });
    })
    .post("/stream", async (c) => {
      const { run, cancelOnDisconnect } = await submit(c);
      return stream(c, run, run.request.stream_mode, START, cancelOnDisconnect);
    })
    .post("/wait", async (c) => {
      const { run, cancelOnDisconnect } = await submit(c);
      return join(c, run, cancelOnDisconnect);
    })
    .get("/", async (c) => {
      const query = readQuery(c, z.object({ ...page, status: choice(RUN_STATUSES).optional() }));
      const found = await runs.list(await threads.get(c.var.principal, threadId(c)), query);
      return c.json(found.map((run) => select(toWire(run), readList(c, "select", z.string()))));
    })
    .get("/:run", async (c) => c.json(toWire(await find(c))))
    .get("/:run/join", async (c) => join(c, await find(c), readQuery(c, joining).cancel_on_disconnect))
    .get("/:run/stream", async (c) => {
      const query = readQuery(c, joining);
      const run = await find(c);
      const modes = [...new Set(readList(c, "stream_mode", streamMode) ?? run.request.stream_mode)];
      const cursor = parseCursor(c.req.header("last-event-id") || query.last_event_id, run);
      return stream(c, run, modes, cursor, query.cancel_on_disconnect);
    })
    .post("/:run/cancel", async (c) => {
      const { action, wait } = readQuery(
        c,
        z.object({ action: choice(CANCEL_ACTIONS).default("interrupt"), wait: flag }),
      );
      const { ended } = await cancellation.cancel(c.var.principal, threadId(c), c.req.param("run"), action);
      if (wait) await ended;
      return c.body(null, wait ? 204 : 202);
    });
}
