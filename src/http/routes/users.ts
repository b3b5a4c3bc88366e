import { Hono } from "hono";
import { identity } from "../../client/wire/access.js";
import { listing, revoking } from "../../client/wire/users.js";
import type { Call, Environment, Services } from "../context.js";
import { paged } from "../paging.js";
import { check, readBody, readQuery } from "../requests.js";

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
