// A WebSocket's handshake goes through the same routes and access checks as any request. A route then accepts it.
import { type IncomingMessage, type RequestListener, type Server, ServerResponse } from "node:http";
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { type WebSocket, WebSocketServer } from "ws";
import { TidemarkError } from "../../platform/errors.js";
import type { Call } from "../context.js";

const GOING_AWAY = 1001;
/** A subprotocol that starts so holds a credential in base64url, and is never sent back. */
export const BEARER_PROTOCOL = "tidemark.bearer.";

const handshakes = new WeakMap<IncomingMessage, (opened: (socket: WebSocket) => void, maxBytes: number) => void>();

export interface Upgrades {
  /** Takes a WebSocket's handshake. */
  accept(request: IncomingMessage, socket: Duplex, head: Buffer): void;
  /** Asks every client to go elsewhere. */
  close(): void;
}

/** Some clients offer HTTP/2 with every request. The offer is declined by parsing the request again without it. */
export function decline(server: Server, request: IncomingMessage, socket: Duplex, head: Buffer): void {
  const lines = [`${request.method} ${request.url} HTTP/${request.httpVersion}`];
  for (const [name, values = []] of Object.entries(request.headersDistinct)) {
    if (name !== "upgrade") lines.push(...values.map((value) => `${name}: ${value}`));
  }
  socket.unshift(Buffer.concat([Buffer.from(`${lines.join("\r\n")}\r\n\r\n`, "latin1"), head]));
  server.emit("connection", socket);
}

export function isHandshake({ method, headers }: IncomingMessage): boolean {
  return method === "GET" && headers.upgrade?.toLowerCase() === "websocket";
}

export function routeUpgrades(handle: RequestListener): Upgrades {
  const webSockets = new WebSocketServer({
    noServer: true,
    handleProtocols: (offers) => [...offers].find((offer) => !offer.startsWith(BEARER_PROTOCOL)) ?? false,
  });
  const accept: Upgrades["accept"] = (request, stream, head) => {
    const socket = stream as Socket;
    socket.on("error", () => socket.destroy());
    const response = new ServerResponse(request);
    response.shouldKeepAlive = false;
    try {
      response.assignSocket(socket);
    } catch {
      // It was sent behind a request that is still being answered.
      return void socket.destroy();
    }
    response.once("finish", () => socket.destroySoon());
    handshakes.set(request, (opened, maxBytes) => {
      webSockets.options.maxPayload = maxBytes;
      response.detachSocket(socket);
      webSockets.handleUpgrade(request, socket, head, opened);
    });
    handle(request, response);
  };
  return {
    accept,
    close: () => {
      webSockets.close();
      for (const client of webSockets.clients) client.close(GOING_AWAY, "The server is shutting down.");
    },
  };
}

/** Completes the handshake that this request is. */
export function acceptWebSocket(c: Call, opened: (socket: WebSocket) => void): Response {
  const accept = handshakes.get(c.env.incoming);
  if (!accept) {
    const message = "GET here opens a WebSocket, and this request is no handshake. Use POST for server-sent events.";
    throw new TidemarkError("InvalidRequest", "malformed", message);
  }
  accept(opened, c.var.limits.bodyBytes);
  return RESPONSE_ALREADY_SENT;
}
