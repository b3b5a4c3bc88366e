import type { Creation, Receipts } from "../platform/db/receipts.js";
import { TidemarkError } from "../platform/errors.js";
import { userOf } from "../platform/principal.js";
import type { Call } from "./context.js";

const MAX_IDEMPOTENCY_KEY = 255;

export function idempotencyKeyOf(c: Call): string | undefined {
  const key = c.req.header("idempotency-key") || undefined;
  if (!key || key.length <= MAX_IDEMPOTENCY_KEY) return key;
  throw new TidemarkError("InvalidRequest", "invalid", `Idempotency-Key is over ${MAX_IDEMPOTENCY_KEY} characters.`);
}

/** Makes something, unless this user has made it by a request to this path with the same `Idempotency-Key`. */
export function createOnce<T>(c: Call, receipts: Receipts, body: unknown, creation: Creation<T>): Promise<T> {
  const key = idempotencyKeyOf(c);
  if (key === undefined) return creation.make();
  const { principal } = c.var;
  return receipts.once([principal.owner, userOf(principal).identity, c.req.path, key], body, creation);
}
