import { Hono } from "hono";
import { z } from "zod";
import type { Checkpoint } from "../checkpoints/rows.js";
import { choice } from "../config/suggestions.js";
import { sizeOf } from "../runs/workspaces.js";
import type { ThreadState } from "../threads/states.js";
import { THREAD_ORDERS, THREAD_STATUSES, type Thread } from "../threads/threads.js";
import type { Call, Environment, Services } from "./context.js";
import { id, ifExists, metadata, page, readBody, readQuery, select, sortOrder, unsupported } from "./requests.js";

const checkpointId = z.union([id, z.literal("latest")], { error: 'must be a UUID, or "latest".' });
const newThread = z.object({
  thread_id: id.optional(),
  metadata: metadata.optional(),
  if_exists: ifExists,
  supersteps: unsupported,
  ttl: unsupported,
});
const filter = z.object({
  ids: z.array(id).max(1000).optional(),
  status: choice(THREAD_STATUSES).optional(),
  metadata: metadata.optional(),
  values: unsupported,
});
const search = filter.extend({
  ...page,
  sort_by: choice(THREAD_ORDERS).default("created_at"),
  sort_order: sortOrder,
  select: z.array(z.string()).optional(),
  extract: unsupported,
});
const reference = z.object({ checkpoint_id: checkpointId });
const history = z.object({
  limit: page.limit,
  before: z
    .union([
      id,
      reference.transform((to) => to.checkpoint_id),
      z.object({ configurable: reference }).transform((to) => to.configurable.checkpoint_id),
    ])
    .optional(),
  metadata: unsupported,
});

function describe({ runId, kind, pinned, removedAt, eventSeq }: Checkpoint): object {
  return { run_id: runId, kind, pinned, files_removed: removedAt !== null, event_seq: eventSeq };
}

function summarise({ head_id }: Thread, checkpoint: Checkpoint): object {
  const { checkpointId: checkpoint_id, parentId: parent_id, createdAt: created_at, snapshots } = checkpoint;
  const size = snapshots && sizeOf(snapshots.workspace);
  return { checkpoint_id, parent_id, created_at, current: checkpoint_id === head_id, ...describe(checkpoint), ...size };
}

function stateToWire(thread_id: string, { checkpoint, values, tasks }: ThreadState): object {
  const at = (checkpoint_id: string | null): object => ({
    thread_id,
    checkpoint_ns: "",
    checkpoint_id,
    checkpoint_map: null,
  });
  return {
    values,
    next: tasks.map((task) => task.name),
    tasks: tasks.map((task) => ({ ...task, error: null, checkpoint: null, state: null })),
    checkpoint: at(checkpoint?.checkpointId ?? null),
    parent_checkpoint: checkpoint?.parentId ? at(checkpoint.parentId) : null,
    metadata: checkpoint ? { source: "loop", ...describe(checkpoint) } : {},
    created_at: checkpoint?.createdAt ?? null,
  };
}

export function threadRoutes({ threads, states, branching }: Services): Hono<Environment> {
  const find = (c: Call): Promise<Thread> => threads.get(c.var.principal, c.req.param("thread") ?? "");

  async function toWire(thread: Thread, fields?: string[]): Promise<object> {
    const { head_id: _, ...plain } = thread;
    if (fields && !fields.includes("values") && !fields.includes("interrupts")) return select(plain, fields);
    const { values, tasks } = await states.head(thread);
    const waiting = tasks.filter((task) => task.interrupts.length > 0);
    const interrupts = Object.fromEntries(waiting.map((task) => [task.id, task.interrupts]));
    return select({ ...plain, config: {}, values, interrupts }, fields);
  }

  async function stateAt(c: Call, checkpointId?: string): Promise<Response> {
    const thread = await find(c);
    const state = await (checkpointId ? states.at(thread, checkpointId) : states.head(thread));
    return c.json(stateToWire(thread.thread_id, state));
  }

  return new Hono<Environment>()
    .post("/", async (c) => c.json(await toWire(await threads.create(c.var.principal, await readBody(c, newThread)))))
    .post("/search", async (c) => {
      const query = await readBody(c, search);
      const found: object[] = [];
      for (const thread of await threads.search(c.var.principal, query)) found.push(await toWire(thread, query.select));
      return c.json(found);
    })
    .post("/count", async (c) => c.json(await threads.count(c.var.principal, await readBody(c, filter))))
    .get("/:thread", async (c) => c.json(await toWire(await find(c))))
    .patch("/:thread", async (c) => {
      const body = await readBody(c, z.object({ metadata: metadata.default({}), ttl: unsupported }));
      return c.json(await toWire(await threads.update(c.var.principal, c.req.param("thread"), body.metadata)));
    })
    .delete("/:thread", async (c) => {
      await threads.delete(c.var.principal, c.req.param("thread"));
      return c.body(null, 204);
    })
    .get("/:thread/state", (c) => stateAt(c))
    .get("/:thread/state/:checkpoint", (c) => stateAt(c, c.req.param("checkpoint")))
    .post("/:thread/state/checkpoint", async (c) => {
      const { checkpoint } = await readBody(c, z.object({ checkpoint: reference }));
      return stateAt(c, checkpoint.checkpoint_id);
    })
    .post("/:thread/history", async (c) => {
      const query = await readBody(c, history);
      const thread = await find(c);
      return c.json((await states.history(thread, query)).map((state) => stateToWire(thread.thread_id, state)));
    })
    .post("/:thread/copy", async (c) => {
      const at = await readBody(c, z.object({ checkpoint_id: checkpointId.optional(), metadata: metadata.optional() }));
      const forkId = await branching.fork(c.var.principal, c.req.param("thread"), at);
      return c.json(await toWire(await threads.get(c.var.principal, forkId)));
    })
    .post("/:thread/rewind", async (c) => {
      await branching.rewind(c.var.principal, c.req.param("thread"), (await readBody(c, reference)).checkpoint_id);
      return c.json(await toWire(await find(c)));
    })
    .get("/:thread/checkpoints", async (c) => {
      const query = readQuery(c, z.object({ limit: page.limit, before: id.optional() }));
      const thread = await find(c);
      return c.json((await states.checkpoints(thread, query)).map((checkpoint) => summarise(thread, checkpoint)));
    })
    .on(["PUT", "DELETE"], "/:thread/checkpoints/:checkpoint/pin", async (c) => {
      const { thread, checkpoint } = c.req.param();
      const changed = await threads.pin(c.var.principal, thread, checkpoint, c.req.method === "PUT");
      return c.json({ checkpoint_id: changed.checkpointId, pinned: changed.pinned });
    });
}
