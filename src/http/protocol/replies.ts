import type { Reply } from "../../client/wire/streams.js";
import { TidemarkError } from "../../platform/errors.js";
import type { JsonObject } from "../../platform/json.js";
import type { Log } from "../../platform/lifecycle/log.js";
import { toFailure } from "../errors.js";
import type { Sent } from "../route.js";

type ErrorCode =
  | "invalid_argument"
  | "unknown_command"
  | "unknown_error"
  | "no_such_run"
  | "no_such_subscription"
  | "no_such_namespace"
  | "no_such_interrupt"
  | "no_such_checkpoint"
  | "permission_denied"
  | "not_supported";

/** A refusal for which the protocol has a code of its own. */
export class CommandError extends TidemarkError {
  constructor(
    readonly code: ErrorCode,
    message: string,
  ) {
    super(code, "invalid", message);
  }
}

export interface Outcome {
  result: object;
  /** The last `seq` before the command's effects. */
  before: number;
}

const CODES: Record<string, ErrorCode> = {
  ThreadNotFound: "no_such_run",
  RunNotFound: "no_such_run",
  CheckpointNotFound: "no_such_checkpoint",
  CheckpointObjectNotFound: "no_such_checkpoint",
  UnknownInterruptError: "no_such_interrupt",
};

export function success(id: number, threadId: string, { result, before }: Outcome): Sent<Reply> & JsonObject {
  return { type: "success", id, result, meta: { thread_id: threadId, applied_through_seq: before } };
}

/** `meta` has the name and status that the other routes would give, which say more than the protocol's few codes. */
export function failure(id: number | null, thrown: unknown, log: Log): Sent<Reply> & JsonObject {
  const { status, body } = toFailure(thrown, log);
  const general = status === 403 ? "permission_denied" : status < 500 ? "invalid_argument" : "unknown_error";
  const error = thrown instanceof CommandError ? thrown.code : (CODES[body.error] ?? general);
  return { type: "error", id, error, message: body.message, meta: { error_name: body.error, status } };
}
