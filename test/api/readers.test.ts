import { once } from "node:events";
import { createServer, get, request } from "node:http";
import { connect } from "node:net";
import { json, text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { Annotation, StateGraph } from "@langchain/langgraph";
import { Client } from "@langchain/langgraph-sdk";
import { beforeAll, describe, expect, test } from "vitest";
import { WebSocket } from "ws";
import { createHandler } from "../../src/index.js";
import { temporaryFolder } from "../support/folders.js";
import { count } from "../support/graphs.js";
import { createMigratedDatabase, queryOnce } from "../support/postgres.js";
import { Server, sharedStorage } from "../support/server.js";
import { until } from "../support/until.js";

const MB = 1_000_000;
/** More than the system buffers for a connection. */
const LARGE = "x".repeat(8 * MB);

async function open(url: string) {
  // A reset that comes while the answer is being read is reported to the request too.
  const asking = get(url, { agent: false }).on("error", () => {});
  const [response] = await once(asking, "response");
  return response.on("error", () => {});
}

test("a patch is made to its end for a reader that has stalled, who gets all of it on reading on", async () => {
  const { args, databaseUrl } = await sharedStorage();
  const server = await Server.start({ agents: { shell: { type: "command" } } }, { args });
  const run = await server.turn(await server.thread(), "shell", "yes $(printf %09999d 0) | head -n 3000 > zeros");
  const stalled = await open(`${server.url}/threads/${run.thread_id}/runs/${run.run_id}/workspace/patch`);
  // The lease is the last thing that it lets go of, after its place among the patches.
  await until(async () => (await queryOnce(databaseUrl, "SELECT FROM tidemark.pack_leases")).length === 0);
  expect((await text(stalled)).endsWith(`@@\n${`+${"0".repeat(9999)}\n`.repeat(3000)}`)).toBe(true);
  await server.end();
});

describe("a mounted server", () => {
  let origin: string;
  let client: Client;
  let large: string;
  /** The server's ends of its connections, by the client's port. */
  const sockets = new Map();
  const dropped = ({ localPort }) => until(() => sockets.get(localPort)?.destroyed);

  const gate = { open: false };
  const flood = new StateGraph(Annotation.Root({ done: Annotation }))
    .addNode("write", async (_, { writer }) => {
      for (let index = 0; index < 8; index++) writer(`${index} `.padEnd(MB, "x"));
      await until(() => gate.open);
      return { done: true };
    })
    .addEdge("__start__", "write")
    .compile();

  beforeAll(async () => {
    const options = { dataDir: temporaryFolder(), databaseUrl: await createMigratedDatabase(), log: "silent" } as const;
    const config = { graphs: { count, flood }, limits: { stallSeconds: 1 } };
    const tidemark = await createHandler(config, { ...options, allowUnauthenticated: true });
    const application = createServer(tidemark.handle)
      .on("upgrade", tidemark.upgrade)
      .on("connection", (socket) => sockets.set(socket.remotePort, socket));
    await once(application.listen(0, "127.0.0.1"), "listening");
    origin = `http://127.0.0.1:${application.address().port}`;
    client = new Client({ apiUrl: origin, apiKey: null });
    large = (await client.threads.create()).thread_id;
    await client.runs.wait(large, "count", { input: { steps: 2, size: 1, log: [LARGE] } });
    return () => tidemark.close().then(() => void application.close());
  });

  test.concurrent("drops a reader of a large answer, which then does not look whole", async () => {
    const response = await open(`${origin}/threads/${large}/state`);
    await dropped(response.socket);
    await expect(text(response)).rejects.toThrow("aborted");
  });

  test.concurrent("keeps a reader that is slower than the system's buffer drains", async () => {
    const socket = connect(Number(new URL(origin).port), "127.0.0.1");
    socket.write(`GET /threads/${large}/state HTTP/1.0\r\nhost: 127.0.0.1\r\n\r\n`);
    let received = 0;
    for await (const chunk of socket) {
      received += chunk.length;
      // About 600 kB a second, for three times the limit.
      if (received < 1.8 * MB) await sleep(chunk.length / 600);
    }
    expect(received).toBeGreaterThan(LARGE.length);
  });

  test.concurrent("drops a reader of events, whose run goes on and keeps every event", async () => {
    const { thread_id } = await client.threads.create();
    const { run_id } = await client.runs.create(thread_id, "flood", { input: {} });
    const query = "stream_mode=custom&last_event_id=-1&cancel_on_disconnect=1";
    const response = await open(`${origin}/threads/${thread_id}/runs/${run_id}/stream?${query}`);
    await dropped(response.socket);
    gate.open = true;
    expect(await client.runs.join(thread_id, run_id)).toEqual({ done: true });
    const frames = [];
    for await (const frame of client.runs.joinStream(thread_id, run_id, { streamMode: ["custom"], lastEventId: "-1" }))
      if (frame.event === "custom") frames.push(Number.parseInt(frame.data, 10));
    expect(frames).toEqual([...Array(8).keys()]);
  });

  test.concurrent("drops a WebSocket that is not read, and keeps one that is", async () => {
    const [reading, stalled] = [0, 1].map(
      () => new WebSocket(`${origin.replace("http", "ws")}/threads/${large}/stream/events`),
    );
    const [[{ socket }]] = await Promise.all([once(stalled, "upgrade"), once(stalled, "open"), once(reading, "open")]);
    stalled.on("error", () => {}).pause();
    const command = JSON.stringify({ id: 1, method: "state.get", params: {} });
    stalled.send(command);
    await dropped(socket);
    reading.send(command);
    expect(JSON.parse((await once(reading, "message"))[0]).result.values.log[0]).toHaveLength(LARGE.length);
    for (const each of [reading, stalled]) each.terminate();
  });

  test.concurrent("keeps a WebSocket whose long message holds back its pongs", async () => {
    const address = `${origin.replace("http", "ws")}/threads/${large}/stream/events`;
    const [silent, sending] = [0, 1].map(() => new WebSocket(address, { autoPong: false }).on("error", () => {}));
    await Promise.all([once(silent, "open"), once(sending, "open")]);
    const trickle = setInterval(() => sending.send(" ", { fin: false }), 50);
    await new Promise((resolve) => silent.once("close", resolve));
    await Promise.race([once(sending, "ping"), once(sending, "close")]);
    clearInterval(trickle);
    expect(sending.readyState).toBe(WebSocket.OPEN);
    sending.terminate();
  });

  test.concurrent("refuses a body that stops coming, and takes one that comes slowly", async () => {
    const [stopped, slow] = [0, 1].map(() => request(`${origin}/threads`, { method: "POST", agent: false }));
    for (const each of [stopped, slow]) each.on("error", () => {}).write("{");
    const trickle = setInterval(() => slow.write(" "), 50);
    const [refusal] = await once(stopped, "response");
    clearInterval(trickle);
    expect([refusal.statusCode, await json(refusal)]).toMatchObject([408, { error: "RequestStalled" }]);
    expect((await once(slow.end("}"), "response"))[0].resume().statusCode).toBe(200);
  });

  test("reads a long history in stretches, with or without a filter", async () => {
    const { thread_id } = await client.threads.create();
    const input = { steps: 31, size: 1, log: ["x".repeat(0.3 * MB)] };
    await client.runs.wait(thread_id, "count", { input, config: { recursion_limit: 50 } });
    const steps = async (options) =>
      (await client.threads.getHistory(thread_id, options)).map(({ metadata }) => metadata.step);
    expect(await steps({ limit: 100 })).toEqual(Array.from({ length: 32 }, (_, index) => 30 - index));
    expect(await steps({ limit: 100, metadata: { source: "input" } })).toEqual([-1]);
  });

  test("reads a list only as it is taken, and breaks the connection if it cannot be finished", async () => {
    const { thread_id } = await client.threads.create();
    const input = { steps: 31, size: 1, log: ["x".repeat(2 * MB)] };
    await client.runs.wait(thread_id, "count", { input, config: { recursion_limit: 50 } });
    const response = await open(`${origin}/threads/${thread_id}/history?limit=100`);
    expect(response.statusCode).toBe(200);
    await client.threads.delete(thread_id);
    await expect(text(response)).rejects.toThrow("aborted");
  });
});
