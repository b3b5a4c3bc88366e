import { forbidden, requireOperator } from "../../engine/access/refusals.js";
import type { Shares } from "../../engine/access/shares.js";
import type { Call } from "../context.js";
import { keepWhile } from "./keep-while.js";
import { type Lookups, type Params, type Review, runReview } from "./review.js";

/**
 * - `anyone`: no credentials are needed.
 * - `user`: anyone who has signed in. The route must confine itself to the principal's resources.
 * - `reader`, `writer`: the owner of the `:thread` or `:run`, and the groups that it is shared with at that level.
 * - `owner`: only the owner of the `:thread`.
 * - `operator`: users with that role.
 */
export type Audience = "anyone" | "user" | "reader" | "writer" | "owner" | "operator";

/** Who may call a route, and what an Auth's `on` handlers are asked about the call. */
export type Access = readonly [Audience, Review];

export type Authorise = (c: Call, access: Access, params: Params) => Promise<void>;

/** A collaborator acts as the thread's owner, for this call and as far as the share goes. Anyone else will find no thread. */
async function admitCollaborator(c: Call, shares: Shares, params: Params, audience: Audience): Promise<void> {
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

/** Holds a call to its route's rule. It may change the call's principal, query and body. */
export function authoriser(shares: Shares, lookups: Lookups): Authorise {
  return async (c, [audience, review], params) => {
    if (audience === "operator") requireOperator(c.var.principal, "This route");
    else if (audience !== "user" && audience !== "anyone") await admitCollaborator(c, shares, params, audience);
    if (c.var.ask) await runReview(c, c.var.ask, lookups, params, review);
  };
}
