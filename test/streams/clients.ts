import { once } from "node:events";
import { createRequire } from "node:module";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { Client } from "@langchain/langgraph-sdk";
import { EventSourceParserStream } from "eventsource-parser/stream";
import { onTestFinished } from "vitest";
import { WebSocket } from "ws";
import type { Server } from "../support/server.js";
import { until } from "../support/until.js";

/** `@langchain/react` has an older SDK of its own. */
const fromReact = createRequire(createRequire(import.meta.url).resolve("@langchain/react"));
export const SDKS = { "1.17": Client, "1.11": fromReact("@langchain/langgraph-sdk").Client as typeof Client };

export const RECONNECT_AT_ONCE = { maxReconnectAttempts: 2000, reconnectDelayMs: () => 50 };
export const webSocketFactory = (url: string) => new WebSocket(url);

/** A TCP link to a test's own server, which can go down and come back. */
export async function startLink(serverUrl: string) {
  const sockets = new Set<Socket>();
  let down = false;
  const link = createServer({ noDelay: true }, (client) => {
    if (down) return void client.resetAndDestroy();
    const server = connect({ host: "127.0.0.1", port: Number(new URL(serverUrl).port), noDelay: true });
    for (const socket of [client, server]) {
      sockets.add(socket);
      socket.on("error", () => {}).on("close", () => [client, server].map((end) => end.destroy()));
    }
    client.pipe(server).pipe(client);
  });
  await once(link.listen(0, "127.0.0.1"), "listening");
  const drop = () => {
    down = true;
    for (const socket of sockets) socket.destroy();
  };
  return {
    url: `http://127.0.0.1:${(link.address() as AddressInfo).port}`,
    drop,
    restore: () => {
      down = false;
    },
    close: () => {
      drop();
      link.close();
    },
  };
}

/** Gathers a stream in the background. */
export function gather<T>(stream: AsyncIterable<T>) {
  const items: T[] = [];
  const ended = (async () => {
    for await (const item of stream) items.push(item);
  })().catch((error) => error);
  const find = (test: (item: T) => unknown) => until(() => items.find(test));
  return { items, ended, find };
}

export const isEnd = ({ method, params }) => method === "lifecycle" && params.data.status !== undefined;
export const runOf = ({ event_id }) => /[0-9a-f-]{36}/.exec(event_id)[0];

/** A subscription over plain HTTP, until the test ends. */
export async function subscribe(server: Server, thread: string, filter: object) {
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  const response = await server.fetch(`/threads/${thread}/stream/events`, { json: filter, signal: stop.signal });
  const frames = response.body.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream());
  async function* events() {
    for await (const { data } of frames) yield JSON.parse(data);
  }
  return gather(events());
}

export async function send(server: Server, thread: string, method: string, params: object = {}) {
  return (await server.fetch(`/threads/${thread}/commands`, { json: { id: 1, method, params } })).json();
}
