import { Hono } from "hono";
import { z } from "zod";
import { accessName } from "../../engine/access/names.js";
import { reportOptions } from "../../workflows/operations/operations.js";
import type { Environment, Services } from "../context.js";
import { readQuery } from "../requests.js";

export const oneOwner = accessName.optional().describe("Counts only this owner's share of the installation.");
export const reportQuery = z.object({ ...reportOptions, owner: oneOwner });

export function operationsRoutes({ operations }: Services): Hono<Environment> {
  return new Hono<Environment>().get("/", async (c) => {
    const { owner = null, ...query } = readQuery(c, reportQuery);
    return c.json(await operations.report(c.var.principal, { ...query, owner }));
  });
}
