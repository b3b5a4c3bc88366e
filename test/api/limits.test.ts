import { once } from "node:events";
import { request } from "node:http";
import { afterEach, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { WebSocket } from "ws";
import { parseConfig } from "../../src/app/config/schema.js";
import { clientAddress } from "../../src/engine/limits/client-address.js";
import { FailedSignIns } from "../../src/engine/limits/failed-sign-ins.js";
import { OpenStreams } from "../../src/engine/limits/open-streams.js";
import { RequestRate } from "../../src/engine/limits/request-rate.js";
import { GRAPHS, Server, say, tidemark } from "../support/server.js";
import { until } from "../support/until.js";

const graphs = { echo: `${GRAPHS}:echo` };
const limits = {
  bodyBytes: 4096,
  jsonDepth: 8,
  attachments: 2,
  attachmentBytes: 100,
  pageSize: 3,
  queuedRunsPerThread: 2,
  queuedRunsPerOwner: 4,
  openStreamsPerOwner: 3,
};
const LATER = { assistant_id: "echo", input: say("hi"), after_seconds: 3600 };

let server: Server;

async function answer(path: string, init?: Parameters<Server["fetch"]>[1]): Promise<string> {
  const response = await server.fetch(path, init);
  if (response.ok) return response.text().then(() => String(response.status));
  const { error, message } = await response.json();
  const wait = response.headers.get("retry-after");
  return `${response.status} ${error}${wait ? ` for ${wait} s` : ""}: ${message}`;
}

function connect(thread: string): WebSocket {
  const socket = new WebSocket(`${server.url.replace("http", "ws")}/threads/${thread}/stream/events`);
  onTestFinished(() => socket.on("error", () => {}).terminate());
  return socket;
}

describe("with low limits", () => {
  beforeAll(async () => {
    server = await Server.on("embedded", { graphs, agents: { shell: { type: "command" } }, limits });
    return () => server.end();
  });
  afterEach(() => answer("/runs/cancel", { json: { status: "all" } }));

  test("a large body is refused before it has been sent, whether or not it states its length", async () => {
    for (const headers of [{ "content-length": "4097" }, {}]) {
      const sending = request(`${server.url}/threads`, { method: "POST", headers, agent: false });
      sending.write("content-length" in headers ? "{" : " ".repeat(4097));
      const [response] = await once(sending, "response");
      expect(response.statusCode).toBe(413);
      sending.destroy();
    }
    expect(await answer("/threads", { method: "POST", body: "{}".padEnd(4096) })).toBe("200");
    expect(await answer("/threads", { method: "POST", body: "{}".padEnd(4097) })).toMatch(/4 KiB \(limits.bodyBytes/);
  });

  test("a large message closes its WebSocket", async () => {
    const socket = connect(await server.thread());
    await once(socket, "open");
    socket.send(" ".repeat(4097));
    expect((await once(socket, "close"))[0]).toBe(1009);
  });

  test("depth counts brackets outside of text", async () => {
    const nested = (depth: number) => JSON.parse(`${"[".repeat(depth - 2)}${"]".repeat(depth - 2)}`);
    const text = '\\"[[[[[[[[[{{{{\\';
    expect(await answer("/threads", { json: { metadata: { text, a: nested(8), b: nested(8) } } })).toBe("200");
    expect(await answer("/threads", { json: { metadata: { text, a: nested(9) } } })).toMatch(/^422 .*limits.jsonDepth/);
  });

  test("attachments are counted and weighed", async () => {
    const path = `/threads/${await server.thread()}/runs`;
    const attach = (...sizes: number[]) => {
      const content = sizes.map((size) => ({ type: "file", data: Buffer.alloc(size).toString("base64") }));
      return answer(path, { json: { ...LATER, assistant_id: "shell", input: { messages: [{ content }] } } });
    };
    expect(await attach(1, 1, 1)).toMatch(/^422 InvalidInput: .*2 attachments at most/);
    expect(await attach(50, 51)).toMatch(/^413 AttachmentsTooLarge: .*100 bytes/);
    expect(await attach(50, 50)).toBe("200");
  });

  test("a page that is too large is refused, and the default one shrinks", async () => {
    const [thread] = await Promise.all(Array.from({ length: 4 }, () => server.thread()));
    expect(await (await server.fetch("/threads/search", { json: {} })).json()).toHaveLength(3);
    expect(await answer("/threads/search", { json: { limit: 3 } })).toBe("200");
    for (const path of ["/threads/search", "/store/items/search"]) {
      expect(await answer(path, { json: { limit: 4 } })).toMatch(/^422 .*3 at most \(limits.pageSize/);
    }
    expect(await answer(`/threads/${thread}/runs?limit=4`)).toMatch(/^422 .*limits.pageSize/);
    const { paths } = await (await server.fetch("/openapi.json")).json();
    expect(paths["/threads/search"].post.requestBody.content["application/json"].schema.properties.limit.maximum).toBe(
      3,
    );
  });

  test("the refusal gives the page size, within which the command line reads a longer list", async () => {
    const refusal = await server.fetch("/threads/search", { json: { limit: 4 } });
    expect((await refusal.json()).page_size).toBe(3);
    const made = [];
    for (let count = 0; count < 7; count++) made.unshift(await server.thread());
    const { stdout } = await tidemark(["threads", "ls", "--limit", "7", "--json", "--url", server.url]);
    expect(JSON.parse(stdout).map(({ thread_id }) => thread_id)).toEqual(made);
  });

  test("a thread's full queue still takes a repeat, and a run that replaces it", async () => {
    const path = `/threads/${await server.thread()}/runs`;
    const keyed = { json: LATER, headers: { "idempotency-key": "first" } };
    expect(await answer(path, keyed)).toBe("200");
    const racing = await Promise.all([1, 2, 3].map(() => answer(path, { json: LATER })));
    expect(racing.map((text) => text.split(":")[0]).sort()).toEqual([
      "200",
      ...Array(2).fill("429 ThreadQueueFull for 5 s"),
    ]);
    expect(await answer(path, keyed)).toBe("200");
    expect(await answer(path, { json: { ...LATER, multitask_strategy: "interrupt" } })).toBe("200");
  });

  test("an owner's queue counts unfinished runs, takes a batch whole or not at all, and has room again later", async () => {
    for (let n = 0; n < 6; n++)
      expect(await answer("/runs/wait", { json: { ...LATER, after_seconds: 0 } })).toBe("200");
    expect(await answer("/runs/batch", { json: Array(5).fill(LATER) })).toMatch(/^429 QueueFull for 5 s/);
    await until(async () => (await answer("/runs/batch", { json: Array(4).fill(LATER) })) === "200");
    expect(await answer("/runs", { json: LATER })).toMatch(/^429 QueueFull .*limits.queuedRunsPerOwner/);
    await answer("/runs/cancel", { json: { status: "all" } });
    await until(async () => (await answer("/runs", { json: LATER })) === "200");
  });

  test("streams, waits and WebSockets share places, and a refused stream starts no run", async () => {
    const [thread, other] = [await server.thread(), await server.thread()];
    const { run_id } = await server.submit(thread, "echo", "hi", { afterSeconds: 3600 });
    const stream = await server.fetch(`/threads/${thread}/stream`);
    const wait = await server.fetch(`/threads/${thread}/runs/${run_id}/join`);
    let socket = connect(thread);
    await once(socket, "open");

    expect(await answer(`/threads/${other}/runs/stream`, { json: LATER })).toMatch(/^429 TooManyStreams for 1 s/);
    expect(await server.client.runs.list(other, { limit: 1 })).toEqual([]);
    expect((await once(connect(thread), "error"))[0].message).toContain("429");

    for (const leave of [() => socket.terminate(), () => stream.body?.cancel(), () => wait.body?.cancel()]) {
      await leave();
      socket = await until(() => {
        const next = connect(thread);
        return once(next, "open").then(
          () => next,
          () => undefined,
        );
      });
      expect(await answer("/runs/wait", { json: LATER })).toMatch(/^429 TooManyStreams/);
    }
  });
});

test("a replica refuses streams beyond its own limit, and requests and commands beyond the rate", async () => {
  server = await Server.on("postgres", {
    graphs,
    limits: { openStreams: 1, requestsPerSecond: 0.001, requestBurst: 4 },
  });
  const thread = await server.thread();
  const socket = connect(thread);
  await once(socket, "open");
  expect(await answer(`/threads/${thread}/stream`)).toMatch(/^503 ReplicaFull for 1 s/);
  const command = async (id: number) => {
    socket.send(JSON.stringify({ id, method: "state.get" }));
    return JSON.parse((await once(socket, "message"))[0]);
  };
  expect(await command(1)).toMatchObject({ type: "success" });
  expect(await command(2)).toMatchObject({ id: 2, meta: { error_name: "TooManyRequests", status: 429 } });
  expect(await answer("/info")).toMatch(/^429 TooManyRequests for \d{3,4} s/);
  expect(await answer("/ok")).toBe("200");
});

test("each owner has a bucket, which refills up to the burst", () => {
  const rate = new RequestRate({ requestsPerSecond: 2, requestBurst: 3 });
  const drain = (owner: string, now: number, requests: number) => {
    for (let n = 0; n < requests; n++) rate.spend(owner, now);
    expect(() => rate.spend(owner, now)).toThrow("Try again in 1 s");
  };
  drain("ada", 0, 3);
  drain("bob", 0, 3);
  drain("ada", 1000, 2);
  drain("ada", 60_000, 3);
});

test("a wrong key that is repeated holds up only itself, and new ones hold up their address for a while", () => {
  const signIns = new FailedSignIns({ failedSignInsPerMinute: 2 });
  const wait = (fingerprint: string, now = 0) =>
    signIns.refusal({ address: "office", fingerprint }, now)?.retryAfterSeconds;
  const fail = (fingerprint: string) => signIns.failed({ address: "office", fingerprint }, 0);
  for (let n = 0; n < 3; n++) fail("stale");
  expect([wait("stale"), wait("new")]).toEqual([30, undefined]);
  // Slow handlers let several in at once.
  for (const guess of ["a", "b"]) fail(guess);
  expect([wait("new"), wait("new", 60_000)]).toEqual([60, undefined]);
});

test.each([
  ["::ffff:192.0.2.1", "198.51.100.1", 0, "192.0.2.1"],
  ["192.0.2.1", "198.51.100.1, 198.51.100.2:4711, 198.51.100.3", 2, "198.51.100.2"],
  ["192.0.2.1", "[2001:db8::5]:4711", 1, "2001:db8:0:0"],
  ["192.0.2.1", "unknown", 1, "192.0.2.1"],
  ["192.0.2.1", undefined, 1, "192.0.2.1"],
  ["", undefined, 0, ""],
])("a request from %j that was forwarded for %j by %i proxies counts as %j", (peer, header, proxies, address) => {
  expect(clientAddress(peer, header, proxies)).toBe(address);
});

test("one owner's streams leave room for another's", () => {
  const streams = new OpenStreams({ openStreams: 2, openStreamsPerOwner: 1 });
  streams.open("ada");
  expect(() => streams.open("ada")).toThrow("openStreamsPerOwner");
  expect(() => streams.open("bob")).not.toThrow();
});

test("a limit that cannot work is refused at start-up", () => {
  expect(() => parseConfig({ limits: { jsonDepth: 5000, requestsPerSecond: 0 } })).toThrow(
    /limits\.jsonDepth.*\n.*limits\.requestsPerSecond/,
  );
});
