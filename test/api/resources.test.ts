// What the comparison with LangGraph's server (peer.test.ts) cannot show, because that server lacks it.
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import type { Client } from "@langchain/langgraph-sdk";
import pg from "pg";
import { beforeAll, describe, expect, test } from "vitest";
import { temporaryFolder } from "../support/folders.js";
import { createDatabase } from "../support/postgres.js";
import { GRAPHS, Server, say } from "../support/server.js";
import { until } from "../support/until.js";

const graphs = Object.fromEntries(["echo", "count", "ask", "settings"].map((name) => [name, `${GRAPHS}:${name}`]));
const LATER = { afterSeconds: 3600 };

let server: Server;
let database: pg.Pool;
let assistants: Client["assistants"];
let threads: Client["threads"];
let runs: Client["runs"];

beforeAll(async () => {
  const url = await createDatabase();
  database = new pg.Pool({ connectionString: url });
  const config = { graphs, threads: { ttl: { sweep_interval_minutes: 0.002 } } };
  server = await Server.start(config, { args: ["--database-url", url] });
  ({ assistants, threads, runs } = server.client);
  return () => Promise.all([server.end(), database.end()]);
});

const stored = async (threadId: string) =>
  (await database.query("SELECT FROM tidemark.threads WHERE thread_id = $1", [threadId])).rowCount === 1;
/** Makes it look as if these minutes had passed for the threads. */
const age = (minutes: number, ...ids: string[]) =>
  database.query(
    `UPDATE tidemark.threads SET updated_at = updated_at - make_interval(mins => $1),
       ttl_check_at = ttl_check_at - make_interval(mins => $1) WHERE thread_id = ANY($2)`,
    [minutes, ids],
  );
const pinLatest = (threadId: string) => server.fetch(`/threads/${threadId}/checkpoints/latest/pin`, { method: "PUT" });

async function talked(options: object = {}, content = "hello") {
  const { thread_id } = await threads.create(options);
  await server.turn(thread_id, "echo", content);
  return thread_id;
}

/** A run that waits for the answer to the question of the run before it. */
async function withHeldMessage(options: object = {}) {
  const { thread_id } = await threads.create(options);
  await server.fetch("/pauses/agents/ask", { method: "PUT", json: {} });
  const asking = await runs.create(thread_id, "ask", { input: { log: ["first"] } });
  const held = await runs.create(thread_id, "ask", { input: { log: ["held"] } });
  await server.fetch("/pauses/agents/ask", { method: "DELETE" });
  await server.ended(asking);
  return held;
}

describe("assistants", () => {
  test("run with the version in use, and concurrent updates each get a number", async () => {
    const { assistant_id } = await assistants.create({ graphId: "settings", context: { n: 0 } });
    await Promise.all([1, 2, 3].map((n) => assistants.update(assistant_id, { context: { n } })));
    expect((await assistants.getVersions(assistant_id)).map(({ version }) => version)).toEqual([4, 3, 2, 1]);
    await assistants.setLatest(assistant_id, 1);
    expect(await runs.wait(null, assistant_id, { input: {} })).toEqual({ seen: { context: { n: 0 } } });
  });

  test("of the configuration can be updated, but not deleted or pointed elsewhere", async () => {
    expect(await assistants.update("count", { description: "Counts" })).toMatchObject({ version: 2 });
    await expect(assistants.delete("count")).rejects.toThrow(/409.*AssistantConfigured/);
    await expect(assistants.update("count", { graphId: "echo" })).rejects.toThrow(/409.*AssistantConfigured/);
  });

  test("cannot take a manager's id or name", async () => {
    const { assistant_id } = await assistants.create({ graphId: "echo" });
    for (const call of [
      () => assistants.create({ graphId: "echo", assistantId: "product-manager-internal", ifExists: "do_nothing" }),
      () => assistants.create({ graphId: "echo", name: "os-manager-internal" }),
      () => assistants.update(assistant_id, { name: "os-manager-internal" }),
    ]) {
      await expect(call()).rejects.toThrow(/409.*ReservedId/);
    }
  });

  test("stay when one of the threads to delete with them is pinned", async () => {
    const { assistant_id } = await assistants.create({ graphId: "echo" });
    const { thread_id } = await server.turn(await server.thread(), assistant_id, "keep");
    await pinLatest(thread_id);
    await expect(assistants.delete(assistant_id, { deleteThreads: true })).rejects.toThrow(/409.*CheckpointPinned/);
    expect((await assistants.get(assistant_id)).graph_id).toBe("echo");
  });
});

describe("threads", () => {
  test("are searched with single values and extracted paths", async () => {
    const ids = [await talked({ metadata: { tags: ["a", "b"] } }, "last words")];
    const extract = { last: "values.messages[-1].content", tag: "metadata.tags[0]", none: "values.constructor" };
    expect(await threads.search({ ids, select: ["status"], extract })).toEqual([
      { status: "idle", extracted: { last: "last words", tag: "a", none: null } },
    ]);
    await runs.wait(ids[0], "echo", { input: say("throw"), raiseError: false });
    expect(await threads.search({ ids, select: ["values.nothing", "error"] })).toEqual([
      { values: {}, error: { error: "RangeError", message: "the node broke" } },
    ]);
    await expect(threads.search({ extract: { x: "owner" } })).rejects.toThrow(/422.*extract.x: must be a path/);
  });

  test("are paged with headers, and updated without an answer on request", async () => {
    const metadata = { group: randomUUID() };
    const [{ thread_id }] = await Promise.all([1, 2, 3].map(() => threads.create({ metadata })));
    const paging = async (offset: number) => {
      const { headers } = await server.fetch("/threads/search", { json: { metadata, limit: 2, offset } });
      return [headers.get("x-pagination-next"), headers.get("x-pagination-total")];
    };
    expect([await paging(0), await paging(2)]).toEqual([
      ["2", "3"],
      [null, "3"],
    ]);
    expect(await threads.update(thread_id, { metadata: { n: 1 }, returnMinimal: true })).toBeUndefined();
    expect((await threads.get(thread_id)).metadata).toMatchObject({ n: 1 });
  });

  test("are pruned, and those that must stay are named", async () => {
    const [gone, pinned, trimmed] = await Promise.all([talked(), talked(), talked()]);
    await pinLatest(pinned);
    expect(await threads.prune([gone, pinned, randomUUID()])).toMatchObject({
      pruned_count: 1,
      skipped: [{ thread_id: pinned, error: "CheckpointPinned" }],
    });
    expect([await stored(gone), await stored(pinned)]).toEqual([false, true]);

    await server.turn(trimmed, "echo", "again");
    expect(await threads.prune([trimmed], { strategy: "keep_latest" })).toEqual({ pruned_count: 1 });
    expect(await threads.getHistory(trimmed)).toHaveLength(1);
    expect((await server.turn(trimmed, "echo", "more")).values.messages).toHaveLength(6);
  });

  test.each(["keep_latest", "delete"] as const)(
    "are not called damaged when %s overtakes a reader",
    async (strategy) => {
      const threadId = await server.thread();
      const first = await runs.create(threadId, "count", {
        input: { steps: 60, size: 400 },
        config: { recursion_limit: 99 },
      });
      await server.ended(first);
      await server.ended(await runs.create(threadId, "count", { input: { steps: 61 } }));
      const paths = ["/history?limit=99", "/state", "", `/runs/${first.run_id}/stream`];
      const answers = new Set<string>();
      const read = async (path: string) => {
        const response = await server.fetch(`/threads/${threadId}${path}`, { headers: { "last-event-id": "-1" } });
        const text = await response.text();
        answers.add(
          response.status >= 500 || text.includes("CheckpointDamaged") ? `${path}: ${text.slice(-200)}` : "sound",
        );
      };
      // The long reads are under way by the time that a short one has answered.
      const reads = paths.map(read);
      await reads[1];
      await Promise.all([threads.prune([threadId], { strategy }), ...reads, ...paths.map(read)]);
      expect([...answers]).toEqual(["sound"]);
    },
  );

  test("that have really lost a checkpoint say so", async () => {
    const threadId = await talked();
    await database.query("DELETE FROM tidemark.graph_checkpoints WHERE thread_id = $1", [threadId]);
    const response = await server.fetch(`/threads/${threadId}/history`);
    expect([response.status, (await response.json()).error]).toEqual([503, "CheckpointDamaged"]);
  });

  test("expire after their last change, unless they are busy or pinned or have lost their TTL", async () => {
    const ids = await Promise.all([1, 2, 3, 4, 5].map(() => talked({ ttl: 60 })));
    const [expired, touched, busy, pinned, cleared] = ids;
    const trimmed = await talked({ ttl: { ttl: 60, strategy: "keep_latest" } });
    await server.submit(busy, "echo", "later", LATER);
    await pinLatest(pinned);
    await server.fetch(`/threads/${cleared}`, { method: "PATCH", json: { ttl: null } });
    await age(40, ...ids, trimmed);
    await threads.update(touched, { metadata: { seen: true } });
    await age(40, ...ids, trimmed);
    await until(async () => !(await stored(expired)) && (await threads.getHistory(trimmed)).length === 1);

    // Once this one is gone too, the sweep that saw the others is over.
    const { thread_id } = await threads.update(await server.thread(), { ttl: 0.001 });
    await until(async () => !(await stored(thread_id)));
    expect(await Promise.all([touched, busy, pinned, cleared].map(stored))).toEqual([true, true, true, true]);
    await expect(threads.create({ ttl: -1 })).rejects.toThrow(/422.*ttl/);
  });

  test("do not expire while a message waits for their answer", async () => {
    const { thread_id } = await withHeldMessage({ ttl: 60 });
    const idle = await talked({ ttl: 60 });
    await age(80, thread_id);
    await age(70, idle);
    await until(async () => !(await stored(idle)));
    expect(await stored(thread_id)).toBe(true);
  });

  test("apply a new message's strategy to the messages that wait for their answer", async () => {
    const { thread_id, run_id } = await withHeldMessage();
    const input = { log: ["new"] };
    await expect(runs.create(thread_id, "ask", { input, multitaskStrategy: "reject" })).rejects.toThrow("ThreadBusy");
    await runs.wait(thread_id, "ask", { input, multitaskStrategy: "interrupt" });
    expect((await runs.get(thread_id, run_id)).status).toBe("interrupted");
    expect((await threads.getState(thread_id)).values.log).toEqual(["first", "before", "held", "new", "before"]);
  });
});

describe("runs", () => {
  test("without a thread can be read for a while after they end, and then leave nothing", async () => {
    const { thread_id, run_id } = await runs.create(null, "echo", { input: say("once") });
    expect((await runs.join(thread_id, run_id)).messages).toHaveLength(2);
    await expect(threads.get(thread_id)).rejects.toThrow("404");
    await expect(server.submit(thread_id, "echo", "more")).rejects.toThrow("404");
    const events = [];
    for await (const { event } of runs.joinStream(null, run_id, { lastEventId: "-1" })) events.push(event);
    expect(events).toEqual(["metadata", "values", "values", "end"]);
    await age(3, thread_id);
    await until(async () => !(await stored(thread_id)));
    expect((await server.fetch(`/runs/${run_id}`)).status).toBe(404);
  });

  test("without a thread are accepted once for an idempotency key", async () => {
    const init = { json: { assistant_id: "echo", input: say("x") }, headers: { "idempotency-key": randomUUID() } };
    const submit = async () => (await (await server.fetch("/runs", init)).json()).run_id;
    expect(await submit()).toBe(await submit());
  });

  test("in a batch take the SDK's camelCase options, and are accepted together or not at all", async () => {
    const metadata = { batch: randomUUID() };
    const one = { assistantId: "echo", input: say("x"), onCompletion: "keep", multitaskStrategy: "reject", metadata };
    await expect(runs.createBatch([one, { ...one, checkpointId: randomUUID() }])).rejects.toThrow("404");
    await expect(runs.createBatch(Array(501).fill(one))).rejects.toThrow("limit of 500");
    expect(await threads.count({ metadata })).toBe(0);
    const created = await runs.createBatch([one, one]);
    expect(created.map((run) => run.multitask_strategy)).toEqual(["reject", "reject"]);
    await Promise.all(created.map((run) => server.ended(run)));
    expect(await threads.count({ metadata, status: "idle" })).toBe(2);
  });

  test("are cancelled in bulk, by id, thread or status", async () => {
    const threadId = await server.thread();
    const input = { steps: 1, gate: join(temporaryFolder(), "never") };
    const created = [];
    for (const _ of [1, 2, 3]) created.push(await runs.create(threadId, "count", { input }));
    const statuses = async () => (await runs.list(threadId)).map((run) => run.status).reverse();
    await until(async () => (await statuses())[0] === "running");

    await expect(runs.cancelMany({})).rejects.toThrow(/422.*say which runs/);
    await expect(runs.cancelMany({ threadId, runIds: [created[1].run_id, randomUUID()] })).rejects.toThrow("404");
    await runs.cancelMany({ threadId, runIds: [created[2].run_id], action: "rollback" });
    expect(await statuses()).toEqual(["running", "pending"]);
    await runs.cancelMany({ threadId, status: "pending" });
    expect(await statuses()).toEqual(["running", "interrupted"]);
    await runs.cancelMany({ status: "running" });
    expect((await server.ended(created[0])).status).toBe("interrupted");
  });

  test("are deleted only once they have ended, and keep why they were cancelled", async () => {
    const threadId = await talked();
    const { run_id } = await server.submit(threadId, "echo", "later", LATER);
    await expect(runs.delete(threadId, run_id)).rejects.toThrow(/409.*RunUnfinished/);
    await runs.cancel(threadId, run_id, true, "interrupt", { reason: "taken" });
    const [cancelled, first] = await runs.list(threadId, { select: ["run_id", "cancel_reason"] });
    expect(cancelled).toEqual({ run_id, cancel_reason: expect.stringMatching(/^taken:/) });
    await runs.delete(threadId, first.run_id);
    expect(await runs.list(threadId)).toHaveLength(1);
    expect((await threads.getState(threadId)).values.messages).toHaveLength(2);
  });

  test("store a caller's x- headers, but none that may be a key", async () => {
    const secret = "made-up-secret";
    const headers = { "x-team": "a", "x-api-key": secret, "x-github-token": secret, "x-user": `Bearer ${secret}` };
    const json = { assistant_id: "echo", input: say("x") };
    const run = await (await server.fetch("/runs", { json, headers })).json();
    expect(run.kwargs.config.configurable).toMatchObject({ "x-team": "a", "user-agent": "node" });
    expect(JSON.stringify(run)).not.toContain(secret);
  });
});
