import type { IncomingMessage, ServerResponse } from "node:http";
import type { Duplex } from "node:stream";
import { getRequestListener } from "@hono/node-server";
import type { Hono } from "hono";
import { Latch } from "../../platform/lifecycle/latch.js";
import type { Environment } from "../context.js";
import { isHandshake, routeUpgrades } from "./upgrades.js";

/** How long open requests get to finish at shutdown. Streams that are cut then resume on another replica. */
const CLOSE_GRACE_MS = 300;

/** The API as listeners for a Node HTTP server. */
export interface Handler {
  /** Answers a request. One outside the base path goes to `next`, as in Express, or else gets a 404. */
  handle(request: IncomingMessage, response: ServerResponse, next?: () => void): void;
  /** For the `upgrade` event. Returns false, and leaves the socket alone, unless it is a WebSocket under the base path. */
  upgrade(request: IncomingMessage, socket: Duplex, head: Buffer): boolean;
}

/** The rest of the address, or `undefined` if it is not under the base path. Express takes its own prefix off `url`. */
function within(basePath: string, request: IncomingMessage & { originalUrl?: string }): string | undefined {
  if (basePath === "") return request.url;
  const address = request.originalUrl ?? request.url ?? "";
  const rest = address.slice(basePath.length);
  return address.startsWith(basePath) && /^($|[/?])/.test(rest) ? rest : undefined;
}

/** Keeps the whole address where Express does, since links are made from it. */
function enter(request: IncomingMessage & { originalUrl?: string }, url: string): void {
  request.originalUrl ??= request.url;
  request.url = url;
}

function refuse(response: ServerResponse, status: number, error: string, message: string): void {
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify({ error, message }));
}

/** `close` ends the requests and WebSockets that are open, and refuses new ones. */
export function toHandler(api: Hono<Environment>, basePath = ""): Handler & { close(): Promise<void> } {
  const answer = getRequestListener((request, bindings) => api.fetch(request, bindings), {
    overrideGlobalObjects: false,
  });
  const upgrades = routeUpgrades(answer);
  const open = new Set<ServerResponse | Duplex>();
  const fewer = new Latch();
  let closed = false;
  const track = (connection: ServerResponse | Duplex): void => {
    open.add(connection);
    connection.once("close", () => {
      open.delete(connection);
      fewer.raise();
    });
  };
  return {
    handle(request, response, next) {
      const url = within(basePath, request);
      if (url === undefined)
        return next ? next() : refuse(response, 404, "RouteNotFound", `The API is under ${basePath}.`);
      if (closed) return refuse(response, 503, "ShuttingDown", "The server is shutting down.");
      // The console's addresses are relative, so its own must end in a slash.
      if (basePath && !url.startsWith("/"))
        return void response.writeHead(308, { location: `${basePath}/${url}` }).end();
      if (request.readableDidRead) {
        return refuse(
          response,
          500,
          "BodyAlreadyRead",
          "The application has read this request's body. Mount Tidemark before its body parser.",
        );
      }
      track(response);
      enter(request, url);
      void answer(request, response);
    },
    upgrade(request, socket, head) {
      const url = within(basePath, request);
      if (url === undefined || closed || !isHandshake(request)) return false;
      track(socket);
      enter(request, url);
      upgrades.accept(request, socket, head);
      return true;
    },
    async close() {
      closed = true;
      upgrades.close();
      const grace = AbortSignal.timeout(CLOSE_GRACE_MS);
      while (open.size > 0 && !grace.aborted) await fewer.wait(grace);
      for (const connection of open) connection.destroy();
    },
  };
}
