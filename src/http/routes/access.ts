import { Hono } from "hono";
import { accessName, auditQuery, pausing, sharing } from "../../client/wire/access.js";
import { profileOf } from "../../engine/access/handlers.js";
import { userOf } from "../../platform/principal.js";
import type { Call, Environment, Services } from "../context.js";
import { check, readBody, readQuery } from "../requests.js";

/** Who is signed in, shared threads, pauses and the audit log. */
export function accessRoutes({ shares, pauses, auditLog }: Services): Hono<Environment> {
  const groupOf = (c: Call): string => check(accessName, c.req.param("group"), "The group's name");
  const PAUSES = ["/pauses/queue", "/pauses/agents/:agent"];

  return new Hono<Environment>()
    .get("/me", (c) => {
      const user = userOf(c.var.principal);
      const { identity, groups, roles, source, owner } = user;
      return c.json({ user: identity, display_name: profileOf(user).display_name, groups, roles, source, owner });
    })
    .get("/threads/:thread/shares", async (c) => c.json(await shares.list(c.var.principal, c.req.param("thread"))))
    .put("/threads/:thread/shares/:group", async (c) => {
      const { access } = await readBody(c, sharing);
      await shares.share(c.var.principal, c.req.param("thread"), groupOf(c), access);
      return c.body(null, 204);
    })
    .delete("/threads/:thread/shares/:group", async (c) => {
      await shares.unshare(c.var.principal, c.req.param("thread"), groupOf(c));
      return c.body(null, 204);
    })
    .get("/pauses", async (c) => c.json(await pauses.list()))
    .on("PUT", PAUSES, async (c) => {
      await pauses.pause(c.var.principal, c.req.param("agent"), (await readBody(c, pausing)).reason);
      return c.json(await pauses.list());
    })
    .on("DELETE", PAUSES, async (c) => {
      await pauses.resume(c.var.principal, c.req.param("agent"));
      return c.json(await pauses.list());
    })
    .get("/audit", async (c) => c.json(await auditLog.read(readQuery(c, auditQuery))));
}
