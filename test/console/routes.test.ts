// What the server has for the console's sake, without a browser.
import { join } from "node:path";
import { Client } from "pg";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { ROOT } from "../../scripts/commands.mjs";
import { folderWith } from "../support/folder-state.js";
import { DATABASES, Server, sharedStorage } from "../support/server.js";
import { until } from "../support/until.js";

const HONO = join(ROOT, "node_modules/hono/dist/index.js");
const agents = { shell: { type: "command", sandbox: { retainCheckpoints: 1 } } };

describe.each(DATABASES)("on %s", (database) => {
  let server: Server;
  beforeAll(async () => {
    server = await Server.on(database, { agents });
  });
  afterAll(() => server.end("SIGKILL"));
  const get = async (path: string, json?: object) => (await server.fetch(path, { json })).json();

  test("a checkpoint says what it added, after retention and in a fork too, and the storage has it", async () => {
    const thread = await server.thread();
    await server.turn(thread, "shell", "head -c 300000 /dev/urandom > large");
    const run = await server.turn(thread, "shell", "echo small > small");
    const [second, first] = await get(`/threads/${thread}/checkpoints`);
    expect(first).toMatchObject({ files_removed: true, added_size: expect.toSatisfy((size) => size > 300_000) });
    expect(second.added_size).toSatisfy((size: number) => size > 0 && size < 5000);
    const fork = await get(`/threads/${thread}/copy`, {});
    expect((await get(`/threads/${fork.thread_id}/checkpoints`))[0].added_size).toBe(second.added_size);
    const { logical_bytes, stored_bytes } = (await get("/operations/storage")).at(-1);
    expect([Math.floor(logical_bytes / 100_000), Math.floor(stored_bytes / 100_000)]).toEqual([6, 3]);
    expect(await get(`/threads/${thread}/runs/${run.run_id}/attempts`)).toEqual([
      { attempt: 1, started_at: expect.any(String), after_message_id: run.values.messages[2].id },
    ]);
  });

  test("threads are found by what they were sent, their title or their id, and text stays text", async () => {
    const sent = await server.thread();
    await server.submit(sent, "shell", "ÉCRIRE 100%_\0'", { afterSeconds: 3600 });
    const titled = (await server.client.threads.create({ metadata: { title: "Fix Checkout" } })).thread_id;
    const search = async (query: string) => (await get("/threads/search", { query })).map(({ thread_id }) => thread_id);
    const queries = ["écrire", "%_\0'", "x checkout", titled.slice(-7), "1_0", "user"];
    expect(await Promise.all(queries.map(search))).toEqual([[sent], [sent], [titled], [titled], [], []]);
    expect(await get("/threads/count", { query: "écrire" })).toBe(1);
    expect((await server.fetch("/threads/search", { json: { query: "x".repeat(201) } })).status).toBe(422);
  });
});

test("replicas are listed until they stop, storage is sampled hourly, and the console's files need no key", async () => {
  const { args, databaseUrl } = await sharedStorage();
  const env = { TIDEMARK_API_KEY: "made-up-key" };
  const main = await Server.start({ agents }, { args, env });
  const get = async (path: string) =>
    (await main.fetch(path, { headers: { "x-api-key": env.TIDEMARK_API_KEY } })).json();
  const thread = await main.thread();
  await main.client.runs.join(thread, (await main.submit(thread, "shell", "printf 12345 > a")).run_id);
  const db = new Client(databaseUrl);
  await db.connect();
  await db.query("UPDATE tidemark.installation SET storage_sampled_at = now() - interval '1 hour'");
  await db.end();

  const off = await Server.start({ agents, console: false }, { args: [...args, "--role", "api"] });
  await until(async () => (await get("/operations/replicas")).length === 2);
  expect(await get("/operations/replicas")).toMatchObject([
    { role: "all", concurrency: 10, alive: true },
    { role: "api", concurrency: 0 },
  ]);
  await until(async () => (await get("/operations/storage")).length > 1);
  await main.client.threads.delete(thread);
  expect((await get("/operations/storage")).slice(-2)).toMatchObject([{ logical_bytes: 5 }, { logical_bytes: 0 }]);
  expect((await off.fetch("/")).status).toBe(404);
  await off.end();
  expect(await get("/operations/replicas")).toHaveLength(1);

  expect((await main.fetch("/")).headers.get("content-security-policy")).toMatch(
    /^default-src 'none'; script-src 'self';/,
  );
  expect(await (await main.fetch("/console/licenses.txt")).text()).toMatch(/^react-dom \S+ \(MIT\)\n\nMIT License/m);
  expect((await main.fetch("/console/..%2Findex.js")).ok).toBe(false);
  expect((await main.fetch("/operations/replicas")).status).toBe(401);
});

test("the user's own route at / wins", async () => {
  const folder = folderWith({
    "app.mjs": `import { Hono } from ${JSON.stringify(HONO)};\nexport default new Hono().get("/", (c) => c.text("mine"));`,
  });
  const server = await Server.on("postgres", { agents, http: { app: join(folder, "app.mjs") } });
  expect(await (await server.fetch("/")).text()).toBe("mine");
});
