import { Hono } from "hono";
import { listing } from "../../client/wire/approvals.js";
import type { Environment, Services } from "../context.js";
import { readQuery } from "../requests.js";

export function approvalRoutes({ approvals }: Services): Hono<Environment> {
  return new Hono<Environment>().get("/", async (c) => {
    const { status, ...query } = readQuery(c, listing);
    return c.json(await approvals[status](c.var.principal, query));
  });
}
