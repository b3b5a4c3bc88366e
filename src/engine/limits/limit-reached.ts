import { TidemarkError } from "../../platform/errors.js";

/** A refusal that waiting cures. It is `too-many` when the caller's own use is the cause, and else `unavailable`. */
export class LimitReached extends TidemarkError {
  constructor(
    name: string,
    kind: "too-many" | "unavailable",
    message: string,
    readonly retryAfterSeconds: number,
  ) {
    super(name, kind, message);
  }
}
