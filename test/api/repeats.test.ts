import { afterAll, beforeAll, expect, test } from "vitest";
import { queryOnce } from "../support/postgres.js";
import { startProxy } from "../support/proxy.js";
import { killServers, Server, sharedStorage, tidemark } from "../support/server.js";

const KEY = "made-up-key-of-one";
const OTHER_KEY = "made-up-key-of-another";
const routine = { product_id: "shop", name: "stock", executor: "shell", instructions: "true" };
const cron = { assistant_id: "shell", schedule: "0 0 1 1 *", enabled: false, input: { messages: ["true"] } };

let server: Server;
let databaseUrl: string;
let thread: string;
let routineId: string;

async function post(path: string, json: object, key?: string, apiKey = KEY) {
  const response = await server.fetch(path, { json, headers: { "x-api-key": apiKey, "idempotency-key": key ?? "" } });
  return { status: response.status, body: await response.json() };
}

async function rowsIn(table: string): Promise<number> {
  const [{ count }] = await queryOnce(databaseUrl, `SELECT count(*) FROM tidemark.${table}`);
  return Number(count);
}

beforeAll(async () => {
  const storage = await sharedStorage();
  databaseUrl = storage.databaseUrl;
  server = new Server(
    { agents: { shell: { type: "command" } }, company: true, auth: { keys: { other: { variable: "OTHER_KEY" } } } },
    { env: { TIDEMARK_API_KEY: KEY, OTHER_KEY } },
  );
  server.dataArgs.push(...storage.args);
  await server.start();
  thread = await server.thread();
  await post("/company/products", { id: "shop" });
  routineId = (await post("/company/routines", routine)).body.routine_id;
});
afterAll(killServers);

test.each([
  ["/threads", {}, "threads", "thread_id"],
  ["/threads", { thread_id: "0605073a-8883-4a6d-8ef3-a6ddb2148717" }, "threads", "thread_id"],
  ["/threads/THREAD/copy", {}, "threads", "thread_id"],
  ["/assistants", { graph_id: "shell" }, "assistants", "assistant_id"],
  ["/runs/crons", cron, "crons", "cron_id"],
  ["/threads/THREAD/runs/crons", cron, "crons", "cron_id"],
  ["/company/products", { id: "depot" }, "products", "product_id"],
  ["/company/tasks", { product_id: "shop", title: "Count" }, "tasks", "task_id"],
  ["/company/routines", { ...routine, name: "again" }, "routines", "routine_id"],
  ["/company/routines/ROUTINE/trigger", {}, "runs", "run_id"],
])("%s makes one of %j for a key that is sent at once and later", async (pattern, json, table, idField) => {
  const [path, key] = [pattern.replace("THREAD", thread).replace("ROUTINE", routineId), crypto.randomUUID()];
  const before = await rowsIn(table);
  const replies = [...(await Promise.all([1, 2, 3, 4].map(() => post(path, json, key)))), await post(path, json, key)];
  expect(replies.map(({ status, body }) => [status, body[idField]])).toEqual(
    Array(5).fill([200, replies[0].body[idField]]),
  );
  expect(await rowsIn(table)).toBe(before + 1);
});

test("a key is one user's, refuses another body, and is free after a refusal, a deletion or a day", async () => {
  expect((await post("/threads", { thread_id: thread }, "key")).status).toBe(409);
  const { thread_id } = (await post("/threads", {}, "key")).body;
  expect(await post("/threads", { metadata: { n: 1 } }, "key")).toMatchObject({
    status: 422,
    body: { error: "IdempotencyKeyReused", message: expect.stringContaining(thread_id) },
  });
  const others = await post("/threads", {}, "key", OTHER_KEY);
  expect((await post("/threads", {}, "key")).body.thread_id).toBe(thread_id);
  await server.client.threads.delete(thread_id);
  const next = await post("/threads", {}, "key");
  expect([others.status, next.status]).toEqual([200, 200]);
  expect(new Set([thread_id, others.body.thread_id, next.body.thread_id]).size).toBe(3);

  await queryOnce(databaseUrl, "UPDATE tidemark.receipts SET created_at = now() - interval '25 hours'");
  await post("/threads", {}, "new");
  expect(await rowsIn("receipts")).toBe(1);
});

test("the command line asks again when its reply is lost, and forks once", async ({ onTestFinished }) => {
  const proxy = await startProxy(server.url);
  onTestFinished(proxy.close);
  proxy.rule = async ({ forward, response }) => {
    const reply = await forward();
    if (proxy.requests.length > 1) return reply;
    response.destroy();
  };
  const before = await rowsIn("threads");
  const forked = await tidemark(["threads", "fork", thread, "--url", proxy.url], { env: { TIDEMARK_API_KEY: KEY } });
  expect([forked.code, proxy.requests.length, await rowsIn("threads")]).toEqual([0, 2, before + 1]);
});
