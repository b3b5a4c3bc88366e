import { Hono } from "hono";
import { reference } from "../../client/wire/state.js";
import { changes, copying, filter, newThread, pruned, search } from "../../client/wire/threads.js";
import type { Thread } from "../../engine/threads/threads.js";
import type { Call, Environment, Services } from "../context.js";
import { createOnce } from "../idempotency.js";
import { paged } from "../paging.js";
import { readBody } from "../requests.js";
import { threadsToWire, threadToWire } from "../wire/thread-wire.js";

export function threadRoutes(services: Services): Hono<Environment> {
  const { threads, branching, pruning, stateEdits } = services;
  const find = (c: Call): Promise<Thread> => threads.get(c.var.principal, c.req.param("thread") ?? "");
  const answer = async (c: Call, thread: Thread): Promise<Response> =>
    c.json(await threadToWire(services, c.var.principal, thread));

  return new Hono<Environment>()
    .post("/", async (c) => {
      const { principal } = c.var;
      const body = await readBody(c, newThread);
      const { supersteps = [], ...wanted } = body;
      const fill = (threadId: string): Promise<unknown> => stateEdits.update(principal, threadId, { supersteps });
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
