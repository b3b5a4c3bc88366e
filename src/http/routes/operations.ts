import { Hono } from "hono";
import { z } from "zod";
import { reportOptions } from "../../operations/operations.js";
import type { Environment, Services } from "../context.js";
import { readQuery } from "../requests.js";

export function operationsRoutes({ operations }: Services): Hono<Environment> {
  return new Hono<Environment>().get("/", async (c) =>
    c.json(await operations.report(c.var.principal, readQuery(c, z.object(reportOptions)))),
  );
}
