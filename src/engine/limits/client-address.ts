import { isIP } from "node:net";
import ipaddr from "ipaddr.js";

/**
 * The address that a limit counts a request under. Each proxy adds the address that it heard from to the end of
 * `X-Forwarded-For`, and whatever stands before those is the caller's own claim. One machine may hold a whole IPv6 /64.
 */
export function clientAddress(peer: string, forwardedFor: string | undefined, proxies: number): string {
  const hop = proxies > 0 ? forwardedFor?.split(",").at(-proxies) : undefined;
  // Some proxies add the port.
  const forwarded = hop?.trim().replace(/^\[(.*)\](?::\d+)?$|^([\d.]+):\d+$/, "$1$2");
  const address = forwarded && isIP(forwarded) ? forwarded : peer;
  if (!ipaddr.isValid(address)) return address;
  const parsed = ipaddr.process(address);
  return parsed.kind() === "ipv4" ? parsed.toString() : parsed.toNormalizedString().split(":", 4).join(":");
}
