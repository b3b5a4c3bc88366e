import { Hono } from "hono";
import { z } from "zod";
import { GIVEN_UP_STATUSES } from "../../engine/webhooks/given-up.js";
import { choice, section } from "../../platform/config/suggestions.js";
import type { Environment, Services } from "../context.js";
import { id, page, readBody, readQuery } from "../requests.js";

export const listing = z.object({ status: choice(GIVEN_UP_STATUSES).optional(), thread_id: id.optional(), ...page });

const DAY_SECONDS = 86_400;
export const rotation = section({
  overlap_seconds: z
    .number()
    .min(0)
    .max(30 * DAY_SECONDS)
    .default(DAY_SECONDS),
});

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
