import { Hono } from "hono";
import { reportQuery } from "../../client/wire/operations.js";
import type { Environment, Services } from "../context.js";
import { readQuery } from "../requests.js";

export function operationsRoutes({ operations }: Services): Hono<Environment> {
  return new Hono<Environment>().get("/", async (c) => {
    const { owner = null, ...query } = readQuery(c, reportQuery);
    return c.json(await operations.report(c.var.principal, { ...query, owner }));
  });
}
