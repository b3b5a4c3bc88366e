import { once } from "node:events";
import { createServer as createHttpServer, type IncomingHttpHeaders, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { Client } from "@langchain/langgraph-sdk";
import pg from "pg";
import { beforeAll, expect, test } from "vitest";
import { createServer, type TidemarkServer } from "../dist/index.js";
import { temporaryFolder } from "./support/folders.js";
import { createDatabase } from "./support/postgres.js";
import { GRAPHS, Server, say } from "./support/server.js";
import { until } from "./support/until.js";

/** A path lists the answers that it gives in turn, the last for ever: /500,200. `hang` gives none. */
const calls: { path: string; headers: IncomingHttpHeaders; body: Record<string, unknown> }[] = [];
const receive: RequestListener = async (request, response) => {
  const path = request.url ?? "";
  const answers = path.slice(1).split("?")[0].split(",");
  const answer = answers[callsTo(path).length] ?? answers.at(-1);
  calls.push({ path, headers: request.headers, body: JSON.parse(Buffer.concat(await request.toArray()).toString()) });
  if (answer !== "hang") response.writeHead(Number(answer), { location: "/200?redirected" }).end();
};
const [receiver, unlisted] = [createHttpServer(receive), createHttpServer(receive)];
const callsTo = (path: string) => calls.filter((call) => call.path === path);

const graphs = { echo: `${GRAPHS}:echo` };
const addresses = new Map([["hooks.test", "127.0.0.1"]]);
const logged: string[] = [];
let port: number;
let server: TidemarkServer;
let client: Client;
let database: pg.Pool;

beforeAll(async () => {
  for (const each of [receiver, unlisted]) await once(each.listen(0, "127.0.0.1"), "listening");
  ({ port } = receiver.address() as AddressInfo);
  const databaseUrl = await createDatabase();
  database = new pg.Pool({ connectionString: databaseUrl });
  const write = (...parts: unknown[]) => void logged.push(JSON.stringify(parts));
  server = await createServer(
    { graphs, webhooks: { allow: [`127.0.0.1:${port}`], retrySeconds: [0, 0] } },
    {
      ...{ databaseUrl, dataDir: temporaryFolder(), port: 0 },
      resolver: async (name) => [addresses.get(name) ?? []].flat(),
      log: { debug: write, info: write, warn: write, error: write },
    },
  );
  client = new Client({ apiUrl: server.url, apiKey: null });
  return async () => {
    receiver.closeAllConnections();
    unlisted.close();
    await Promise.all([server.close(), database.end(), once(receiver.close(), "close")]);
  };
});

const hook = (path: string, host = "hooks.test") => `http://${host}:${port}${path}`;
const unlistedHook = (path: string, host: string) =>
  `http://${host}:${(unlisted.address() as AddressInfo).port}${path}`;
const nothingOwed = () => until(async () => (await database.query("TABLE tidemark.webhook_calls")).rowCount === 0);

async function deliver(path: string, content = "hello") {
  await client.runs.wait(null, "echo", { input: say(content), webhook: hook(path), raiseError: false });
  await nothingOwed();
  return callsTo(path);
}

test("a webhook gets the run with its values, once", async () => {
  const [call, ...more] = await deliver("/204", "nul \0 lone \ud800");
  expect(more).toEqual([]);
  expect(call.headers).toMatchObject({ host: `hooks.test:${port}`, "webhook-id": call.body.run_id });
  expect(call.body).toMatchObject({
    status: "success",
    values: { messages: [{}, { content: "nul \0 lone \ud800" }] },
    run_started_at: expect.any(String),
    run_ended_at: expect.any(String),
    webhook_sent_at: expect.any(String),
  });
});

test("a run that fails, is cancelled or is rolled back is reported too", async () => {
  expect(await deliver("/200?failed", "throw")).toMatchObject([{ body: { status: "error", error: "the node broke" } }]);
  for (const [action, status] of [
    ["interrupt", "interrupted"],
    ["rollback", "rollback"],
  ] as const) {
    const run = await client.runs.create(null, "echo", { afterSeconds: 3600, webhook: hook(`/200?${action}`) });
    await client.runs.cancel(run.thread_id, run.run_id, true, action);
    await nothingOwed();
    expect(callsTo(`/200?${action}`)).toMatchObject([{ body: { run_id: run.run_id, status } }]);
  }
});

test("a failed call is repeated, up to the limit, and its address stays out of the log", async () => {
  expect(await deliver("/503,429,200")).toHaveLength(3);
  expect(await deliver("/500?secret=made-up")).toHaveLength(3);
  expect(logged.join()).toContain("A webhook was given up. It answered 500.");
  expect(logged.join()).not.toContain("made-up");
});

test("a refusal or a redirect is final", async () => {
  expect(await deliver("/400")).toHaveLength(1);
  expect(await deliver("/307")).toHaveLength(1);
  expect(callsTo("/200?redirected")).toEqual([]);
});

test("an address that cannot be called is refused with the run", async () => {
  for (const [webhook, message] of [
    [unlistedHook("/200", "hooks.test"), /hooks.test resolves to a loopback address.*webhooks.allow/],
    [unlistedHook("/200", "127.0.0.1"), /127.0.0.1 is a loopback address/],
    [hook("/200", "user:pass@hooks.test"), /must not hold a user/],
    ["file:///hook", /must be an http\(s\) URL/],
    ["/hook", /http.app/],
  ] as const) {
    await expect(client.runs.create(null, "echo", { webhook })).rejects.toThrow(message);
  }
});

test("a name is checked again when the call is made", async () => {
  const run = await client.runs.create(null, "echo", {
    afterSeconds: 3600,
    webhook: unlistedHook("/200?late", "late.test"),
  });
  addresses.set("late.test", "127.0.0.1");
  await client.runs.cancel(run.thread_id, run.run_id, true);
  await nothingOwed();
  expect(callsTo("/200?late")).toEqual([]);
  expect(logged.join()).toContain("given up. late.test resolves to a loopback address");
});

test("a call outlives the server that was making it, and a receiver that hangs is cut off", async () => {
  const args = ["--webhooks-allow", `127.0.0.1:${port}`, "--database-url", await createDatabase()];
  const config = { graphs, webhooks: { timeoutSeconds: 1, retrySeconds: Array(20).fill(0) } };
  const first = await Server.start(config, { args });
  const path = "/hang,hang,200";
  const run = await first.submit(await first.thread(), "echo", "kept", { webhook: hook(path, "127.0.0.1") });
  await until(() => callsTo(path).length > 0);
  await first.end("SIGKILL");
  await Server.start(config, { args });
  const last = await until(() => callsTo(path)[2]);
  expect(last.body).toMatchObject({ run_id: run.run_id, values: { messages: [{}, { content: "kept" }] } });
});
