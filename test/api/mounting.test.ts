import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { context, propagation, trace } from "@opentelemetry/api";
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
import { expect, onTestFinished, test } from "vitest";
import { WebSocket } from "ws";
import { createHandler } from "../../src/index.js";
import { temporaryFolder } from "../support/folders.js";
import { echo } from "../support/graphs.js";
import { createDatabase } from "../support/postgres.js";
import { say } from "../support/server.js";

const config = { graphs: { echo } };

test("a handler needs a key or an opt-out, and a plain base path", async () => {
  await expect(createHandler(config)).rejects.toThrow("Anyone who can reach the application");
  await expect(createHandler(config, { basePath: "agents" })).rejects.toThrow('such as "/agents"');
});

test("a mounted server keeps to its path, streams, takes WebSockets, joins traces, and leaves the application running", async () => {
  const options = { basePath: "/a/", apiKey: "k", dataDir: temporaryFolder(), databaseUrl: await createDatabase() };
  const tidemark = await createHandler(config, { ...options, log: "silent" });
  const spans = new InMemorySpanExporter();
  new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(spans)] }).register();
  onTestFinished(() => void [trace, context, propagation].map((api) => api.disable()));
  const own = trace.getTracer("application").startSpan("own");
  const application = createServer(async (request, response) => {
    if (request.headers["x-parse"]) await text(request);
    // As Express does.
    if (request.headers["x-strip"]) Object.assign(request, { originalUrl: request.url, url: request.url.slice(2) });
    context.with(trace.setSpan(context.active(), own), () =>
      tidemark.handle(request, response, () => response.end("own")),
    );
  }).on("upgrade", (...upgrade) => tidemark.upgrade(...upgrade) || upgrade[1].destroy());
  await once(application.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void application.close());
  const origin = `127.0.0.1:${application.address().port}`;
  const call = (path, { json, ...headers } = {}) =>
    fetch(`http://${origin}${path}`, {
      method: json ? "POST" : "GET",
      body: JSON.stringify(json),
      redirect: "manual",
      headers: { "x-api-key": "k", ...headers },
    });

  expect([await (await call("/about")).text(), await (await call("/info")).text()]).toEqual(["own", "own"]);
  expect((await call("/a?x=1")).headers.get("location")).toBe("/a/?x=1");
  expect((await call("/a/info", { "x-strip": "1" })).status).toBe(200);
  expect(spans.getFinishedSpans()).toMatchObject([{ name: "GET /info", parentSpanContext: own.spanContext() }]);
  expect((await call("/a/info", { "x-api-key": "wrong" })).status).toBe(401);
  expect(await (await call("/a/threads", { json: {}, "x-parse": "1" })).json()).toMatchObject({
    error: "BodyAlreadyRead",
  });

  const { thread_id } = await (await call("/a/threads", { json: {} })).json();
  const stream = await call(`/a/threads/${thread_id}/runs/stream`, {
    json: { assistant_id: "echo", input: say("hi") },
  });
  expect(stream.headers.get("location")).toMatch(/^\/threads\//);
  const content = [{ type: "image", url: `attachment:${"a".repeat(43)}/a.png` }];
  const json = { assistant_id: "echo", input: { messages: [{ role: "user", content }] }, after_seconds: 600 };
  const other = `/a/threads/${crypto.randomUUID()}`;
  for (const headers of [{}, { "x-strip": "1" }]) {
    const queued = await call(`${other}/runs`, { json: { ...json, if_not_exists: "create" }, ...headers });
    expect(await queued.text()).toContain(`"http://${origin}${other}/attachments/`);
  }
  expect(await stream.text()).toContain("event: end");

  const socket = new WebSocket(`ws://${origin}/a/threads/${thread_id}/stream/events`, {
    headers: { "x-api-key": "k" },
  });
  await once(socket, "open");
  const following = await call(`/a/threads/${thread_id}/stream`);
  const [[code]] = await Promise.all([once(socket, "close"), tidemark.close(), following.text().catch(() => {})]);
  expect(code).toBe(1001);
  expect([(await call("/a/info")).status, await (await call("/")).text()]).toEqual([503, "own"]);
});
