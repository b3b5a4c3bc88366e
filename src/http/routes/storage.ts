import { Hono } from "hono";
import { options } from "../../client/wire/storage.js";
import type { Environment, Services } from "../context.js";
import { readBody } from "../requests.js";
import { slowJson } from "../streams/slow-json.js";

export function storageRoutes({ maintenance, auditLog, log }: Services): Hono<Environment> {
  return new Hono<Environment>().post("/:task{gc|verify}", async (c) => {
    const { dry_run, deep } = await readBody(c, options);
    const task = c.req.param("task");
    await auditLog.record(c.var.principal, task === "gc" ? "storage.gc" : "storage.verify", { dry_run, deep });
    return slowJson(c, log, () => (task === "gc" ? maintenance.collect(dry_run) : maintenance.verify(deep)));
  });
}
