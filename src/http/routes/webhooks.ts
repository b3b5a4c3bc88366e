import { Hono } from "hono";
import { listing, rotation } from "../../client/wire/webhooks.js";
import type { Environment, Services } from "../context.js";
import { readBody, readQuery } from "../requests.js";

/** The caller's signing secret, and the calls that were given up. Their `:call` is the run's id. */
export function webhookRoutes({ webhooks }: Services): Hono<Environment> {
  return new Hono<Environment>()
    .get("/", async (c) => c.json(await webhooks.givenUp.list(c.var.principal, readQuery(c, listing))))
    .get("/secret", async (c) =>
      c.json(await webhooks.signing.secret(c.var.principal), 200, { "cache-control": "no-store" }),
    )
    .post("/secret/rotate", async (c) => {
      const { overlap_seconds } = await readBody(c, rotation);
      return c.json(await webhooks.signing.rotate(c.var.principal, overlap_seconds));
    })
    .post("/:call/resend", async (c) => c.json(await webhooks.resend(c.var.principal, c.req.param("call"))))
    .delete("/:call", async (c) => {
      await webhooks.givenUp.delete(c.var.principal, c.req.param("call"));
      return c.body(null, 204);
    });
}
