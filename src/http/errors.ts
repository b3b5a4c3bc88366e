import type { ContentfulStatusCode } from "hono/utils/http-status";
import { PageTooLarge, STATUSES } from "../client/errors.js";
import type { Refusal } from "../client/wire/fields.js";
import { HandlerRefusal } from "../engine/access/refusals.js";
import { DiskFull, isTransient } from "../platform/db/database.js";
import { isOutOfSpace } from "../platform/disk-room.js";
import { TidemarkError } from "../platform/errors.js";
import type { Log } from "../platform/lifecycle/log.js";

/** An unexpected error is logged with `details`, and its text is kept from the caller. */
export function toFailure(
  error: unknown,
  log: Log,
  details: object = {},
): { status: ContentfulStatusCode; body: Refusal } {
  if (isOutOfSpace(error) && (!(error instanceof TidemarkError) || error.kind === "failed")) {
    return {
      status: 503,
      body: { error: "DiskFull", message: "The server's disk has no room for this. Free some space there." },
    };
  }
  if (error instanceof TidemarkError) {
    const status = error instanceof HandlerRefusal ? (error.status as ContentfulStatusCode) : STATUSES[error.kind];
    const page = error instanceof PageTooLarge && { page_size: error.pageSize };
    return { status, body: { error: error.name, message: error.message, ...page } };
  }
  if (error instanceof DiskFull) return { status: 503, body: { error: error.name, message: error.message } };
  if (isTransient(error)) {
    return { status: 503, body: { error: "DatabaseUnavailable", message: "The database is out of reach. Try again." } };
  }
  log.error({ ...details, err: error }, "A request failed");
  return { status: 500, body: { error: "InternalError", message: "The server failed. Its log has the cause." } };
}
