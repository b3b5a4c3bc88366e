import { Hono } from "hono";
import { z } from "zod";
import { choice } from "../config/suggestions.js";
import { THREAD_ORDERS, THREAD_STATUSES, type Thread } from "../threads/threads.js";
import type { Call, Environment, Services } from "./context.js";
import { id, ifExists, metadata, page, readBody, select, sortOrder, unsupported } from "./requests.js";
import { checkpointId, reference } from "./state-routes.js";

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
    .post("/:thread/copy", async (c) => {
      const at = await readBody(c, z.object({ checkpoint_id: checkpointId.optional(), metadata: metadata.optional() }));
      const forkId = await branching.fork(c.var.principal, c.req.param("thread"), at);
      return c.json(await toWire(await threads.get(c.var.principal, forkId)));
    })
    .post("/:thread/rewind", async (c) => {
      await branching.rewind(c.var.principal, c.req.param("thread"), (await readBody(c, reference)).checkpoint_id);
      return c.json(await toWire(await find(c)));
    });
}
