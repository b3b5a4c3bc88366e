import { Hono } from "hono";
import { z } from "zod";
import { ASSISTANT_ORDERS } from "../assistants/assistants.js";
import { choice } from "../config/suggestions.js";
import type { Environment, Services } from "./context.js";
import { id, ifExists, jsonObject, metadata, page, readBody, select, sortOrder } from "./requests.js";

const filter = z.object({
  graph_id: z.string().optional(),
  name: z.string().max(1000).optional(),
  metadata: metadata.optional(),
});
const newAssistant = filter.extend({
  graph_id: z.string(),
  assistant_id: id.optional(),
  description: z.string().optional(),
  config: jsonObject.optional(),
  context: jsonObject.optional(),
  if_exists: ifExists,
});
const search = filter.extend({
  ...page,
  sort_by: choice(ASSISTANT_ORDERS).default("created_at"),
  sort_order: sortOrder,
  select: z.array(z.string()).optional(),
});

export function assistantRoutes({ assistants }: Services): Hono<Environment> {
  return new Hono<Environment>()
    .post("/", async (c) => c.json(await assistants.create(c.var.principal, await readBody(c, newAssistant))))
    .post("/search", async (c) => {
      const query = await readBody(c, search);
      const found = await assistants.search(c.var.principal, { ...query, limit: query.limit + 1 });
      if (found.length > query.limit) c.header("x-pagination-next", String(query.offset + query.limit));
      return c.json(found.slice(0, query.limit).map((assistant) => select(assistant, query.select)));
    })
    .post("/count", async (c) => c.json(await assistants.count(c.var.principal, await readBody(c, filter))))
    .get("/:assistant", async (c) => c.json(await assistants.get(c.var.principal, c.req.param("assistant"))));
}
