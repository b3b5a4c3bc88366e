import { Hono } from "hono";
import { z } from "zod";
import { identity } from "../../engine/access/names.js";
import { section } from "../../platform/config/suggestions.js";
import type { Call, Environment, Services } from "../context.js";
import { paged } from "../paging.js";
import { check, page, readBody, readQuery } from "../requests.js";

export const listing = z.object({ offset: page.offset, limit: page.limit.unwrap().default(100) });
export const revoking = section({ reason: z.string().max(1000).optional() });

/** The server's users, and taking their access away. */
export function userRoutes({ users, revocations }: Services): Hono<Environment> {
  const nameOf = (c: Call): string => check(identity, c.req.param("user"), "The user's name");

  return new Hono<Environment>()
    .get("/operations/users", async (c) => c.json(await paged(c, readQuery(c, listing), (query) => users.list(query))))
    .put("/revocations/:user", async (c) => {
      const { reason } = await readBody(c, revoking);
      return c.json({ user: nameOf(c), ...(await revocations.revoke(c.var.principal, nameOf(c), reason)) });
    })
    .delete("/revocations/:user", async (c) =>
      c.json({ user: nameOf(c), ...(await revocations.restore(c.var.principal, nameOf(c))) }),
    );
}
