import { once } from "node:events";
import { createServer as createHttpServer, type IncomingHttpHeaders, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { Client } from "@langchain/langgraph-sdk";
import pg from "pg";
import { beforeAll, beforeEach, describe, expect, onTestFinished, test } from "vitest";
import { createServer, type TidemarkServer } from "../../dist/index.js";
import { accessibilityProblems, launchBrowser, openPage } from "../console/browser.js";
import { userOf } from "../console/user.js";
import { temporaryFolder } from "../support/folders.js";
import { createDatabase } from "../support/postgres.js";
import { GRAPHS, Server, say, tidemark } from "../support/server.js";
import { until } from "../support/until.js";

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
    {
      graphs,
      webhooks: { allow: [`127.0.0.1:${port}`], retrySeconds: [0, 0] },
      threads: { ttl: { sweep_interval_minutes: 0.002 } },
    },
    {
      databaseUrl,
      dataDir: temporaryFolder(),
      port: 0,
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
const nothingOwed = () =>
  until(async () => (await database.query("SELECT FROM tidemark.outbox WHERE due_at IS NOT NULL")).rowCount === 0);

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

describe("a call that was given up", () => {
  const listed = async (query = "") => (await fetch(`${server.url}/runs/webhooks${query}`)).json();
  const command = (...args: string[]) => tidemark(["webhooks", ...args, "--url", server.url]);
  beforeEach(async () => void (await database.query("DELETE FROM tidemark.outbox")));

  test("is listed, and is sent again whole after its run's thread has gone", async () => {
    const path = "/500,500,500,404,200?secret";
    const [{ body }] = await deliver(path, "nul \0");
    const { run_id, thread_id } = body;
    const [call] = await listed(`?thread_id=${thread_id}&status=given_up`);
    expect(call).toMatchObject({
      run_id,
      assistant_id: body.assistant_id,
      run_status: "success",
      webhook: hook(path),
      tries: 3,
    });
    expect(Date.parse(call.expires_at) - Date.parse(call.given_up_at)).toBe(30 * 86_400_000);
    expect([await listed("?status=sending"), await listed(`?thread_id=${run_id}`)]).toEqual([[], []]);
    await database.query("UPDATE tidemark.threads SET updated_at = now() - interval '1 hour', ttl_check_at = now()");
    await until(async () => (await fetch(`${server.url}/runs/${run_id}`)).status === 404);

    expect((await command("resend", String(run_id))).code).toBe(0);
    await nothingOwed();
    const { stdout } = await command("ls");
    expect(stdout).toMatch(new RegExp(`${run_id} +hooks.test:\\d+ +given_up .* It answered 404`));
    expect(stdout).not.toContain("secret");
    expect((await command("resend", "--all")).stdout).toContain("Sending 1 webhook again");
    await nothingOwed();
    expect(callsTo(path)[4].body).toEqual({ ...body, webhook_sent_at: expect.any(String) });
    expect(await listed()).toEqual([]);
    expect(await command("resend", String(run_id))).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("has no webhook"),
    });
    expect((await command("resend")).code).toBe(2);
  });

  test("goes when it or its thread is deleted, and when its time is up", async () => {
    const runs = [];
    for (const _ of [1, 2, 3, 4]) {
      const run = await client.runs.create(null, "echo", {
        input: say("x"),
        webhook: hook("/410"),
        onCompletion: "keep",
      });
      await client.runs.join(run.thread_id, run.run_id);
      runs.push(run);
    }
    await nothingOwed();
    const [deleted, orphaned, expired, kept] = runs;
    expect((await command("rm", deleted.run_id)).code).toBe(0);
    await client.threads.delete(orphaned.thread_id);
    const age = "UPDATE tidemark.outbox SET given_up_at = now() - make_interval(days => $2) WHERE id = $1";
    await database.query(age, [expired.run_id, 31]);
    await database.query(age, [kept.run_id, 29]);
    const replica = await Server.start({ graphs }, { args: ["--database-url", database.options.connectionString] });
    await until(async () => (await listed()).length < 2);
    await replica.end();
    expect(await listed()).toMatchObject([{ run_id: kept.run_id }]);
  });

  test("is sent again, or deleted, in the console", async () => {
    await deliver("/403");
    await deliver("/404,200");
    const browser = await launchBrowser();
    onTestFinished(() => browser.close());
    const { page, faults } = await openPage(browser, `${server.url}/`);
    const user = userOf(page, `${server.url}/`);
    await user.open("/threads");
    await user.follow("Webhooks");
    await user.sees("It answered 404.");
    expect(await accessibilityProblems(page)).toEqual([]);
    await page.getByRole("button", { name: "Send again" }).first().click();
    await user.until(() => page.getByRole("button", { name: "Send again" }).count(), 1);
    await user.press("Delete");
    await user.press("Delete webhook");
    await user.sees("No webhook is waiting");
    const secret = async () => (await command("secret")).stdout.trim();
    await user.press("Signing secret");
    await user.sees(await secret());
    await user.press("Replace secret");
    await user.press("Signing secret");
    await user.sees("The one before signs too");
    await user.sees(await secret());
    expect([callsTo("/404,200").length, callsTo("/403").length, faults]).toEqual([2, 1, []]);
  });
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
