import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { request } from "node:http";
import { text } from "node:stream/consumers";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { WebSocket } from "ws";
import { Server, say } from "../support/server.js";
import { until } from "../support/until.js";
import { gate, graphs } from "./agents.js";
import { gather, isEnd, RECONNECT_AT_ONCE, webSocketFactory } from "./clients.js";

const KEY = "made-up-server-key";
let server: Server;
let keyed: Server;

beforeAll(async () => {
  [server, keyed] = await Promise.all([
    Server.on("embedded", { graphs, worker: { drainSeconds: 0 } }),
    Server.on("postgres", { graphs }, { env: { TIDEMARK_API_KEY: KEY } }),
  ]);
});

const address = ({ url }: Server, thread = randomUUID()) =>
  `${url.replace("http", "ws")}/threads/${thread}/stream/events`;

async function connect(to = server, headers = {}, thread?: string) {
  const socket = new WebSocket(address(to, thread), { headers });
  onTestFinished(() => socket.terminate());
  const received = [];
  socket.on("message", (data) => received.push(JSON.parse(String(data))));
  await once(socket, "open");
  let ids = 0;
  const ask = (method: string, params: object) => {
    const id = ++ids;
    socket.send(JSON.stringify({ id, method, params }));
    return until(() => received.find((message) => message.id === id));
  };
  return { socket, received, ask };
}

test("the handshake needs the key, or with none the server's own Host and Origin", async () => {
  await expect(connect(keyed)).rejects.toThrow("401");
  await expect(connect(keyed, { "x-api-key": "wrong" })).rejects.toThrow("401");
  await expect(connect(server, { origin: "https://elsewhere.example" })).rejects.toThrow("403");
  await expect(connect(server, { host: "elsewhere.example" })).rejects.toThrow("403");
  await expect(connect(server, {}, "no-uuid")).rejects.toThrow("422");
  for (const { ask } of [
    await connect(keyed, { authorization: `Bearer ${KEY}` }),
    await connect(server, { origin: server.url }),
  ]) {
    expect(await ask("run.start", { assistant_id: "sum", input: { n: 1 } })).toMatchObject({ type: "success" });
  }
  expect((await server.fetch(`/threads/${randomUUID()}/stream/events`)).status).toBe(400);
});

test("a request that offers HTTP/2 is answered as any other", async () => {
  const headers = { connection: "Upgrade, HTTP2-Settings", upgrade: "h2c", "http2-settings": "" };
  const sent = request(`${server.url}/threads`, { method: "POST", headers, agent: false }).end('{"metadata":{"a":1}}');
  const [response] = await once(sent, "response");
  expect(JSON.parse(await text(response)).metadata).toEqual({ a: 1 });
});

test("a subscription's reply comes before its replay, and it can be rewound and ended", async () => {
  const { ask, received } = await connect();
  await ask("run.start", { assistant_id: "sum", input: { n: 1 } });
  const { subscription_id } = (await ask("subscription.subscribe", { channels: ["values", "lifecycle"] })).result;
  await until(() => received.some(isEnd));
  const events = received.splice(2);
  expect(events.map(({ params: { data } }) => data.event ?? data.n)).toEqual(["running", 1, 2, 4, "completed"]);

  const rewind = { last_event_id: events[2].event_id, subscriptions: [subscription_id] };
  expect((await ask("subscription.reconnect", rewind)).result).toEqual({ restored: true });
  await until(() => received.some(isEnd));
  expect(received.splice(3)).toEqual(events.slice(3));

  await ask("subscription.unsubscribe", { subscription_id });
  expect((await ask("subscription.unsubscribe", { subscription_id })).error).toBe("no_such_subscription");
  expect((await ask("subscription.reconnect", rewind)).result).toEqual({ restored: false });
  await ask("run.start", { assistant_id: "sum", input: { n: 1 } });
  await ask("subscription.subscribe", { channels: ["lifecycle"] });
  await until(() => received.some(isEnd));
  expect(received.filter(({ method }) => method === "values")).toEqual([]);
});

test("bad messages are refused, and only one over the size limit ends the socket", async () => {
  const { socket, received, ask } = await connect();
  socket.send("{");
  expect(await until(() => received[0])).toMatchObject({ id: null, error: "invalid_argument" });
  const replies = await Promise.all(
    Array.from({ length: 101 }, () => ask("subscription.subscribe", { channels: ["values"] })),
  );
  expect(replies.filter(({ type }) => type === "error")).toMatchObject([
    { message: expect.stringContaining("at most 100") },
  ]);
  socket.send("x".repeat(16 * 1024 * 1024 + 1));
  expect((await once(socket, "close"))[0]).toBe(1009);
});

test("a client that does not read holds up only its own stream, and then gets all of it", async () => {
  const thread_id = randomUUID();
  const { socket, received, ask } = await connect(keyed, { "x-api-key": KEY }, thread_id);
  await ask("subscription.subscribe", { channels: ["custom", "lifecycle"] });
  socket.pause();
  await keyed.client.runs.wait(thread_id, "flood", { input: { count: 100, size: 200_000 }, ifNotExists: "create" });
  socket.resume();
  await until(() => received.some(isEnd));
  const numbers = received.filter(({ method }) => method === "custom").map(({ params }) => params.data.payload.n);
  expect(numbers).toEqual([...Array(100).keys()]);
});

test("a server that stops closes its sockets cleanly, and a handle goes on with the next attempt", async () => {
  const { socket } = await connect();
  const closed = once(socket, "close");
  const handle = server.client.threads.stream({
    assistantId: "agent",
    transport: "websocket",
    webSocketFactory,
    ...RECONNECT_AT_ONCE,
  });
  onTestFinished(() => handle.close());
  const messages = gather(handle.messages);
  const { path, open } = gate();
  await handle.run.start({ input: say(`stall ${path}`) });
  const lost = await messages.find(Boolean);
  expect((await server.end("SIGTERM")).code).toBe(0);
  expect((await closed)[0]).toBe(1001);
  open();
  await server.start();
  expect((await handle.output).messages.map((message) => message.text)).toEqual([
    `stall ${path}`,
    "Heard you say stall.",
  ]);
  expect(lost.assembled.error).toMatchObject({ code: "attempt_lost" });
  expect(await messages.items[1].text).toBe("Heard you say stall.");
});
