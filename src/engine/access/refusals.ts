import { TidemarkError } from "../../platform/errors.js";
import { isOperator, OPERATOR, type Principal } from "../../platform/principal.js";

export function unauthenticated(message: string): TidemarkError {
  return new TidemarkError("Unauthenticated", "unauthenticated", message);
}

export function forbidden(message: string): TidemarkError {
  return new TidemarkError("Forbidden", "forbidden", message);
}

export function requireOperator(principal: Principal, what: string): void {
  if (!isOperator(principal)) throw forbidden(`${what} needs the role "${OPERATOR}".`);
}

/** An `Auth` handler asked for something that this server cannot do, so the call does not go ahead. */
export function notHonoured(why: string): TidemarkError {
  return new TidemarkError(
    "AuthNotSupported",
    "forbidden",
    `Refused, since an Auth handler cannot be honoured: ${why}`,
  );
}

/** An `HTTPException` that an `Auth` handler threw. */
export class HandlerRefusal extends TidemarkError {
  constructor(
    readonly status: number,
    message: string,
    readonly headers: Headers,
  ) {
    const { name, kind } = status === 401 ? unauthenticated(message) : forbidden(message);
    super(name, kind, message);
  }
}
