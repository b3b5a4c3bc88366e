import type { ContentfulStatusCode } from "hono/utils/http-status";
import type { RunError } from "../client/wire/fields.js";
import { HandlerRefusal } from "../engine/access/refusals.js";
import { DiskFull, isTransient } from "../platform/db/database.js";
import { isOutOfSpace } from "../platform/disk-room.js";
import { type ErrorKind, TidemarkError } from "../platform/errors.js";
import type { Log } from "../platform/lifecycle/log.js";

const STATUSES: Record<ErrorKind, ContentfulStatusCode> = {
  malformed: 400,
  unauthenticated: 401,
  forbidden: 403,
  "not-found": 404,
  conflict: 409,
  gone: 410,
  "too-large": 413,
  invalid: 422,
  "too-many": 429,
  failed: 500,
  configuration: 503,
  unavailable: 503,
};

export function kindOfStatus(status: number): ErrorKind {
  return (Object.keys(STATUSES) as ErrorKind[]).findLast((kind) => STATUSES[kind] === status) ?? "failed";
}

/** An unexpected error is logged with `details`, and its text is kept from the caller. */
export function toFailure(
  error: unknown,
  log: Log,
  details: object = {},
): { status: ContentfulStatusCode; body: RunError } {
  if (isOutOfSpace(error) && (!(error instanceof TidemarkError) || error.kind === "failed")) {
    return {
      status: 503,
      body: { error: "DiskFull", message: "The server's disk has no room for this. Free some space there." },
    };
  }
  if (error instanceof TidemarkError) {
    const status = error instanceof HandlerRefusal ? (error.status as ContentfulStatusCode) : STATUSES[error.kind];
    return { status, body: { error: error.name, message: error.message } };
  }
  if (error instanceof DiskFull) return { status: 503, body: { error: error.name, message: error.message } };
  if (isTransient(error)) {
    return { status: 503, body: { error: "DatabaseUnavailable", message: "The database is out of reach. Try again." } };
  }
  log.error({ ...details, err: error }, "A request failed");
  return { status: 500, body: { error: "InternalError", message: "The server failed. Its log has the cause." } };
}
