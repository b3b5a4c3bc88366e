// How an error crosses the wire: the server picks a status by its kind, and the client rebuilds it from the answer.
import { type ErrorKind, fromErrorRecord, messageOf, TidemarkError } from "../platform/errors.js";
import type { Refusal } from "./wire/fields.js";

export const STATUSES = {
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
} as const satisfies Record<ErrorKind, number>;

/** The answer has the size as `page_size`, so that a client can ask again. */
export class PageTooLarge extends TidemarkError {
  constructor(readonly pageSize: number) {
    super("InvalidRequest", "invalid", `limit: a page holds ${pageSize} at most (limits.pageSize).`);
  }
}

export class ServerUnreachable extends TidemarkError {
  /** Whether a connection was made and then broke, so that the server may have done what was asked. */
  readonly cutOff: boolean;

  constructor(url: string, error: unknown, message?: string) {
    const cause = (error as Error).cause ?? error;
    super(
      "ServerUnreachable",
      "unavailable",
      message ??
        `Cannot reach a server at ${url} (${messageOf(cause)}). Start one with \`tidemark serve\`, or pass --url.`,
    );
    const { code } = cause as { code?: string };
    this.cutOff = code === "UND_ERR_SOCKET" || code === "ECONNRESET";
  }
}

/** The error that an answer with this status and body stands for. */
export function refused(status: number, { error: name, message, page_size }: Refusal): TidemarkError {
  const kind = (Object.keys(STATUSES) as ErrorKind[]).findLast((each) => STATUSES[each] === status) ?? "failed";
  return Object.assign(page_size ? new PageTooLarge(page_size) : fromErrorRecord({ name, message, kind }), { status });
}

/** The HTTP status that an error came with, if it is a server's answer. */
export function statusOf(error: unknown): number | undefined {
  return error instanceof TidemarkError && "status" in error ? Number(error.status) : undefined;
}
