import { Hono } from "hono";
import { z } from "zod";
import { THREAD_ORDERS, THREAD_STATUSES } from "../../engine/threads/search.js";
import { minutes, pruneStrategy } from "../../engine/threads/settings.js";
import type { Thread, ThreadTtl } from "../../engine/threads/threads.js";
import { choice } from "../../platform/config/suggestions.js";
import type { Call, Environment, Services } from "../context.js";
import { createOnce } from "../idempotency.js";
import { paged } from "../paging.js";
import { id, ifExists, metadata, page, readBody, sortOrder } from "../requests.js";
import { extract, threadsToWire, threadToWire } from "../wire/thread-wire.js";
import { checkpointId, reference, supersteps } from "./state.js";

const ids = z.array(id).max(1000);
const ttl = z
  .preprocess(
    (value) => (typeof value === "number" ? { ttl: value } : value),
    z.object({ ttl: minutes, strategy: pruneStrategy }),
  )
  .transform(({ ttl, strategy }): ThreadTtl => ({ minutes: ttl, strategy }));
export const newThread = z.object({
  thread_id: id.optional(),
  metadata: metadata.optional(),
  if_exists: ifExists,
  supersteps: supersteps.optional(),
  ttl: ttl.optional(),
});
export const changes = z.object({ metadata: metadata.default({}), ttl: ttl.nullish() });
export const filter = z.object({
  ids: ids.optional(),
  status: choice(THREAD_STATUSES).optional(),
  metadata: metadata.optional(),
  values: metadata.optional(),
  query: z.string().max(200).optional(),
});
export const search = filter.extend({
  ...page,
  sort_by: choice(THREAD_ORDERS).default("created_at"),
  sort_order: sortOrder,
  select: z.array(z.string()).max(100).optional(),
  extract: extract.optional(),
});
export const pruned = z.object({ thread_ids: ids, strategy: pruneStrategy });
export const copying = z.object({ checkpoint_id: checkpointId.optional(), metadata: metadata.optional() });

export function threadRoutes(services: Services): Hono<Environment> {
  const { threads, branching, pruning, stateAccess } = services;
  const find = (c: Call): Promise<Thread> => threads.get(c.var.principal, c.req.param("thread") ?? "");
  const answer = async (c: Call, thread: Thread): Promise<Response> =>
    c.json(await threadToWire(services, c.var.principal, thread));

  return new Hono<Environment>()
    .post("/", async (c) => {
      const { principal } = c.var;
      const body = await readBody(c, newThread);
      const { supersteps = [], ...wanted } = body;
      const fill = (threadId: string): Promise<unknown> => stateAccess.update(principal, threadId, { supersteps });
      const thread = await createOnce(c, services, body, {
        make: (receipt) => threads.create(principal, wanted, supersteps.length > 0 ? fill : undefined, receipt),
        find: (threadId) => threads.get(principal, threadId),
      });
      return answer(c, thread);
    })
    .post("/search", async (c) => {
      const query = await readBody(c, search);
      const found = await paged(c, query, (query) => threads.search(c.var.principal, query));
      return c.json(await threadsToWire(services, c.var.principal, found, query));
    })
    .post("/count", async (c) => c.json(await threads.count(c.var.principal, await readBody(c, filter))))
    .post("/prune", async (c) => {
      const { thread_ids, strategy } = await readBody(c, pruned);
      return c.json(await pruning.prune(c.var.principal, thread_ids, strategy));
    })
    .get("/:thread", async (c) => answer(c, await find(c)))
    .patch("/:thread", async (c) => {
      const body = await readBody(c, changes, ["ttl"]);
      const thread = await threads.update(c.var.principal, c.req.param("thread"), body.metadata, body.ttl);
      return /\breturn=minimal\b/.test(c.req.header("prefer") ?? "") ? c.body(null, 204) : answer(c, thread);
    })
    .delete("/:thread", async (c) => {
      await threads.delete(c.var.principal, c.req.param("thread"));
      return c.body(null, 204);
    })
    .post("/:thread/copy", async (c) => {
      const at = await readBody(c, copying);
      const { principal } = c.var;
      const find = (forkId: string): Promise<Thread> => threads.get(principal, forkId);
      const fork = await createOnce(c, services, at, {
        make: (receipt) => branching.fork(principal, c.req.param("thread"), at, receipt).then(find),
        find,
      });
      return answer(c, fork);
    })
    .post("/:thread/rewind", async (c) => {
      await branching.rewind(c.var.principal, c.req.param("thread"), (await readBody(c, reference)).checkpoint_id);
      return answer(c, await find(c));
    });
}
