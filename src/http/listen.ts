import { once } from "node:events";
import { createServer } from "node:http";
import { type AddressInfo, isIPv6 } from "node:net";
import { getRequestListener } from "@hono/node-server";
import type { Hono } from "hono";
import { ConfigurationError, codeOf, messageOf } from "../errors.js";
import type { Environment } from "./context.js";
import { routeUpgrades } from "./upgrades.js";

/** How long open requests get to finish at shutdown. Streams that are cut then resume on another replica. */
const CLOSE_GRACE_MS = 300;

export interface Listener {
  url: string;
  close(): Promise<void>;
}

export async function listen(api: Hono<Environment>, host: string, port: number): Promise<Listener> {
  const handle = getRequestListener((request, bindings) => api.fetch(request, bindings), {
    overrideGlobalObjects: false,
  });
  // Longer than load balancers keep an idle connection, so that they never send a request into a closing one.
  const server = createServer({ keepAliveTimeout: 75_000 }, handle);
  const upgrades = routeUpgrades(server, handle);
  try {
    await once(server.listen({ host, port, backlog: 4096 }), "listening");
  } catch (error) {
    const cause = codeOf(error) === "EADDRINUSE" ? "the port is in use. Choose another with --port" : messageOf(error);
    throw new ConfigurationError(`Cannot listen on ${host}:${port}: ${cause}.`);
  }
  const reachable = host === "0.0.0.0" || host === "::" ? "127.0.0.1" : host;
  return {
    url: `http://${isIPv6(reachable) ? `[${reachable}]` : reachable}:${(server.address() as AddressInfo).port}`,
    close: async () => {
      upgrades.close();
      const cut = setTimeout(() => {
        server.closeAllConnections();
        upgrades.cut();
      }, CLOSE_GRACE_MS);
      await once(server.close(), "close");
      clearTimeout(cut);
    },
  };
}
