import { Hono } from "hono";
import { jsonObject } from "../../client/wire/fields.js";
import { lookUp } from "../../client/wire/store.js";
import type { Item } from "../../engine/memory/backend.js";
import { filtered } from "../access/filtered-memory.js";
import type { Environment, Services } from "../context.js";
import { readBody, readQuery } from "../requests.js";

function toWire({ namespace, key, value, createdAt, updatedAt, score }: Item): object {
  return { namespace, key, value, created_at: createdAt, updated_at: updatedAt, score };
}

/** `Memory` checks the bodies, since graphs and agents reach it by other ways. */
export function storeRoutes(services: Services): Hono<Environment> {
  const { auditLog } = services;
  const memory = filtered(services.memory);
  return new Hono<Environment>()
    .put("/items", async (c) => {
      await memory.put(c.var.principal, await readBody(c, jsonObject, ["ttl"]));
      return c.body(null, 204);
    })
    .get("/items", async (c) => {
      const { namespace, key, refresh_ttl: refreshTtl } = readQuery(c, lookUp);
      const item = await memory.get(c.var.principal, {
        namespace: namespace ? namespace.split(".") : [],
        key,
        refreshTtl,
      });
      return c.json(item && toWire(item));
    })
    .delete("/items", async (c) => {
      const { namespace, key } = await readBody(c, jsonObject);
      await memory.delete(c.var.principal, { namespace, key });
      await auditLog.record(c.var.principal, "memory.delete", { namespace, key });
      return c.body(null, 204);
    })
    .post("/items/search", async (c) => {
      const { namespace_prefix: prefix, refresh_ttl: refreshTtl, ...rest } = await readBody(c, jsonObject);
      const items = await memory.search(c.var.principal, { ...rest, prefix, refreshTtl });
      return c.json({ items: items.map(toWire) });
    })
    .post("/namespaces", async (c) => {
      const { max_depth: maxDepth, ...rest } = await readBody(c, jsonObject);
      return c.json({ namespaces: await memory.namespaces(c.var.principal, { ...rest, maxDepth }) });
    });
}
