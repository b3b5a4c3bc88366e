import { Hono } from "hono";
import { judgeRequest, usageQuery } from "../../client/wire/usage.js";
import type { Environment, Services } from "../context.js";
import { readBody, readQuery } from "../requests.js";

export function usageRoutes({ usage }: Services): Hono<Environment> {
  return new Hono<Environment>()
    .get("/", async (c) => c.json(await usage.grouped(c.var.principal, readQuery(c, usageQuery))))
    .post("/", async (c) => c.json(await usage.addJudge(c.var.principal, await readBody(c, judgeRequest))));
}
