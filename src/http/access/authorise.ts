import type { MiddlewareHandler } from "hono";
import { forbidden, requireOperator } from "../../engine/access/refusals.js";
import type { Call, Environment, Services } from "../context.js";
import { type Endpoint, findEndpoint } from "./endpoint.js";
import { keepWhile } from "./keep-while.js";
import { runReview } from "./review.js";
import { ACCESS, type Audience } from "./table.js";

/** A collaborator acts as the thread's owner, for this call and as far as the share goes. Anyone else will find no thread. */
async function admitCollaborator(
  c: Call,
  { shares }: Services,
  { params }: Endpoint,
  audience: Audience,
): Promise<void> {
  const { principal } = c.var;
  const collaborator = await shares.asCollaborator(principal, params);
  if (!collaborator) return;
  if (audience === "owner") throw forbidden("This thread is shared with you, and only its owner can do that.");
  if (audience === "writer" && collaborator.collaborator?.access !== "write")
    throw forbidden("This thread is shared for reading only.");
  c.set("principal", collaborator);
  keepWhile(c, async () => {
    const now = await shares.asCollaborator(principal, params);
    return (
      now?.owner === collaborator.owner &&
      (now.collaborator?.access === "write" || collaborator.collaborator?.access === "read")
    );
  });
}

/** Holds each of the server's routes to its entry in the access table. A route with no entry is refused. */
export function authorise(services: Services): MiddlewareHandler<Environment> {
  return async (c, next) => {
    const endpoint = findEndpoint(c);
    if (!endpoint) return c.notFound();
    const entry = ACCESS[endpoint.name];
    if (!entry) throw forbidden(`${endpoint.name} has no entry in the access table, so nobody may call it.`);
    const [audience, review] = entry;
    if (audience === "operator") requireOperator(c.var.principal, "This route");
    else if (audience !== "user" && audience !== "anyone") await admitCollaborator(c, services, endpoint, audience);
    if (c.var.ask) await runReview(c, c.var.ask, services, endpoint, review);
    return next();
  };
}
