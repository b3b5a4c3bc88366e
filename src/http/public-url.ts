import type { IncomingMessage } from "node:http";
import { getPath } from "hono/utils/url";
import type { Call } from "./context.js";
import type { HttpSettings } from "./settings.js";

/** A chain of proxies makes a list, whose first entry is what the client used. */
function forwarded(c: Call, name: string, shape: RegExp): string | undefined {
  const value = c.req.header(`x-forwarded-${name}`)?.split(",")[0]?.trim();
  return value && shape.test(value) ? value : undefined;
}

/** What `basePath` or the mounting application took off the request's path. */
function mountPath({ url = "", originalUrl = url }: IncomingMessage & { originalUrl?: string }): string {
  return originalUrl.startsWith("/") && originalUrl.endsWith(url) ? originalUrl.slice(0, -url.length) : "";
}

/**
 * The API's address as this caller reaches it, with no slash at its end. The headers need no trust, since they change
 * only the answer to whoever sent them.
 */
export function publicUrl(c: Call, { public_url, mount_prefix }: HttpSettings): string {
  if (public_url) return public_url;
  const own = new URL(c.req.url);
  const scheme = forwarded(c, "proto", /^(http|ws)s?$/)?.replace("ws", "http") ?? own.protocol.slice(0, -1);
  const host = forwarded(c, "host", /^[\w.:[\]-]+$/) ?? own.host;
  const removed = forwarded(c, "prefix", /^\/[\w.~%/-]*$/)?.replace(/\/$/, "");
  // A proxy may take the `mount_prefix` off and not say so, and the routes answer beneath it either way.
  const prefixed = removed === undefined || getPath(c.req.raw).startsWith(`${mount_prefix}/`);
  return `${scheme}://${host}${removed ?? ""}${mountPath(c.env.incoming)}${prefixed ? mount_prefix : ""}`;
}
