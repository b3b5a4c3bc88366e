import { createHash, timingSafeEqual } from "node:crypto";
import type { MiddlewareHandler } from "hono";
import { isLoopback } from "../config/loopback.js";
import { TidemarkError } from "../errors.js";
import { LOCAL_USER } from "../principal.js";
import type { Call, Environment } from "./context.js";

function checkKey(c: Call, apiKey: string): void {
  const digest = (key: string): Buffer => createHash("sha256").update(key).digest();
  // The SDK may fill x-api-key with a LangSmith key unasked, so a right key in either header is enough.
  const offered = [c.req.header("x-api-key"), c.req.header("authorization")?.replace(/^bearer /i, "")];
  if (offered.some((key) => key !== undefined && timingSafeEqual(digest(key), digest(apiKey)))) return;
  const message =
    "This server needs its key, as the x-api-key header or a bearer token. The command line reads TIDEMARK_API_KEY.";
  throw new TidemarkError("Unauthenticated", "unauthenticated", message);
}

/** With no key, these keep a web page from driving the server: directly, or by pointing its own name at loopback. */
function checkBrowser(c: Call, { loopbackOnly, allowsOrigin }: AccessOptions): void {
  const { host, hostname } = new URL(c.req.url);
  const origin = c.req.header("origin");
  const elsewhere = origin !== undefined && (!URL.canParse(origin) || new URL(origin).host !== host);
  const foreign = elsewhere && !allowsOrigin?.(origin);
  if (!foreign && (!loopbackOnly || isLoopback(hostname))) return;
  const message = "A server with no key answers only at its own address, and not to other sites. Set TIDEMARK_API_KEY.";
  throw new TidemarkError("Forbidden", "forbidden", message);
}

export interface AccessOptions {
  apiKey: string | undefined;
  loopbackOnly: boolean;
  /** Whether the configuration lets this other site's pages call the server. */
  allowsOrigin?: (origin: string) => boolean;
}

/** Decides who is calling, or refuses the call. */
export function access(options: AccessOptions): MiddlewareHandler<Environment> {
  return (c, next) => {
    if (options.apiKey) checkKey(c, options.apiKey);
    else checkBrowser(c, options);
    c.set("principal", LOCAL_USER);
    return next();
  };
}
