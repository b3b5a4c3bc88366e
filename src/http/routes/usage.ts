import { Hono } from "hono";
import { z } from "zod";
import { GROUPINGS, judgeRequest } from "../../engine/usage/reports.js";
import type { Environment, Services } from "../context.js";
import { readBody, readQuery } from "../requests.js";

const moment = z
  .union([z.iso.date(), z.iso.datetime({ offset: true })], {
    error: "must be a day or a time, such as 2027-01-31 or 2027-01-31T09:00:00Z.",
  })
  .transform((text) => new Date(text))
  .refine((date) => date.getUTCFullYear() >= 1970 && date.getUTCFullYear() <= 9999, "must be from 1970 to 9999.");

export const usageQuery = z
  .object({
    group_by: z.enum(GROUPINGS).default("user"),
    since: moment.optional().describe("Only from this time on. A day begins at midnight UTC."),
    until: moment.optional().describe("Only before this time."),
    user: z.string().min(1).max(1000).optional().describe("Only what this user has spent."),
  })
  .refine(({ since, until }) => !(since && until) || since < until, { path: ["until"], error: "must be after since." });

export function usageRoutes({ usage }: Services): Hono<Environment> {
  return new Hono<Environment>()
    .get("/", async (c) => c.json(await usage.grouped(c.var.principal, readQuery(c, usageQuery))))
    .post("/", async (c) => c.json(await usage.addJudge(c.var.principal, await readBody(c, judgeRequest))));
}
