import { Hono } from "hono";
import { z } from "zod";
import { choice } from "../../platform/config/suggestions.js";
import type { Environment, Services } from "../context.js";
import { id, page, readQuery } from "../requests.js";

/** Each entry holds a call's whole arguments. */
const MAX_PAGE = 100;

export const listing = z.object({
  status: choice(["pending", "decided"]).default("pending"),
  thread_id: id.optional(),
  limit: page.limit.pipe(z.number().max(MAX_PAGE)),
  offset: page.offset,
});

export function approvalRoutes({ approvals }: Services): Hono<Environment> {
  return new Hono<Environment>().get("/", async (c) => {
    const { status, ...query } = readQuery(c, listing);
    return c.json(await approvals[status](c.var.principal, query));
  });
}
