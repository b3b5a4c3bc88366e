// What callers get, and what the database keeps, when a run is cancelled or deleted or its thread goes.
import pg from "pg";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { graphs, threadOf, tracing } from "../graphs/fixture.js";
import { tablesWith } from "../support/database-text.js";
import { refusingReceiver } from "../support/receiver.js";
import { GRAPHS, killServers, launch, type RunId, Server, sharedStorage } from "../support/server.js";
import { until } from "../support/until.js";

const receiver = await refusingReceiver();
let server: Server;
let databaseUrl: string;

beforeAll(async () => {
  const storage = await sharedStorage();
  databaseUrl = storage.databaseUrl;
  const config = {
    webhooks: { allow: [receiver.address] },
    agents: { shell: { type: "command" } },
    graphs: { line: graphs.line, aside: graphs.aside, echo: `${GRAPHS}:echo` },
  };
  server = await Server.start(config, { args: storage.args });
});
afterAll(killServers);

const path = ({ thread_id, run_id }: RunId) => `/threads/${thread_id}/runs/${run_id}`;
const cancel = ({ thread_id, run_id }: RunId, action: "interrupt" | "rollback") =>
  server.client.runs.cancel(thread_id, run_id, true, action);

/** A thread with a finished turn, and a run that is held in its last node. */
async function held(options: object = {}) {
  const line = await threadOf(server.client, "line");
  await line.wait({ input: { topic: "the turn before" } });
  const { config, visited, open } = tracing("c");
  const run = await line.start({ input: {}, config, ...options });
  await until(() => visited().includes("c"));
  return { line, run, open };
}

/** Each resolves once its answer has begun, so that the server is waiting for the run. */
function waiters(run: RunId) {
  return Promise.all([server.fetch(`${path(run)}/join`), server.fetch(`${path(run)}/stream`)]);
}

describe("a run with no result", () => {
  test.each(["interrupt", "rollback"] as const)("is RunCancelled to all who wait, after action=%s", async (action) => {
    const { line, run } = await held();
    const json = { assistant_id: "line", input: {} };
    const wait = await server.fetch(`/threads/${line.id}/runs/wait`, { json });
    const [queued] = await server.client.runs.list(line.id);
    const [joined, stream] = await waiters(run);
    await cancel(queued, action);
    await cancel(run, action);
    const __error__ = {
      error: "RunCancelled",
      message: expect.stringMatching(action === "rollback" ? /rolled/ : /state/),
    };
    expect([await wait.json(), await joined.json()]).toEqual([{ __error__ }, { __error__ }]);
    expect(await stream.text()).toMatch(/event: end\ndata: .*"status":"interrupted","error":"RunCancelled"/);
  });

  test.each(["interrupt", "rollback"] as const)("fails tidemark run, after action=%s", async (action) => {
    const { thread_id } = await server.turn(await server.thread(), "shell", "true");
    const script = "echo begun; sleep 600";
    const command = launch({
      args: ["run", "shell", script, "--thread", thread_id, "--url", server.url, "--no-stdin"],
    });
    await until(() => (command.output.stdout + command.output.stderr).includes("begun"));
    await cancel((await server.client.runs.list(thread_id))[0], action);
    expect(await command.exited).toMatchObject({ code: 1, stderr: expect.stringContaining("RunCancelled: ") });
  });

  test("is ThreadNotFound once its thread is deleted", async () => {
    const { line, run } = await held();
    const [joined, stream] = await waiters(run);
    await server.client.threads.delete(line.id);
    expect(await joined.json()).toMatchObject({ __error__: { error: "ThreadNotFound" } });
    expect(await stream.text()).toMatch(/event: error\ndata: {"error":"ThreadNotFound"/);
  });
});

describe("a read that a deletion overtakes", () => {
  /** Has the read wait at a table, after it has found its thread, and deletes the thread meanwhile. */
  async function overtaken(threadId: string, table: string, read: () => Promise<Response>) {
    const deleter = new pg.Client(databaseUrl);
    await deleter.connect();
    await deleter.query(`BEGIN; LOCK TABLE tidemark.${table}`);
    const response = read();
    const waiting = `SELECT FROM pg_locks WHERE NOT granted AND relation = 'tidemark.${table}'::regclass
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`;
    await until(async () => (await deleter.query(waiting)).rowCount);
    await deleter.query("DELETE FROM tidemark.threads WHERE thread_id = $1", [threadId]);
    await deleter.query("COMMIT");
    await deleter.end();
    return response;
  }

  test.each([
    ["echo", "", "checkpoints"],
    ["echo", "/state", "checkpoints"],
    ["echo", "/state", "graph_checkpoints"],
    ["echo", "/history", "checkpoints"],
    ["echo", "/checkpoints", "checkpoints"],
    ["shell", "/runs/RUN/workspace", "checkpoints"],
    ["shell", "/runs/RUN/workspace/file?path=a", "checkpoint_packs"],
  ])("is a 404: %s %s, at %s", async (agent, route, table) => {
    const { thread_id, run_id } = await server.turn(await server.thread(), agent, "echo a > a");
    const read = () => server.fetch(`/threads/${thread_id}${route.replace("RUN", run_id)}`);
    expect((await overtaken(thread_id, table, read)).status).toBe(404);
  });

  test("leaves the thread out of a search", async () => {
    const { thread_id } = await server.turn(await server.thread(), "echo", "hello");
    const search = () => server.fetch("/threads/search", { json: { ids: [thread_id] } });
    expect(await (await overtaken(thread_id, "checkpoints", search)).json()).toEqual([]);
  });
});

describe("a run's text", () => {
  const webhook = `http://${receiver.address}/`;
  const long = (word: string) => `${word} `.repeat(100);
  const holding = (word: string) => tablesWith(databaseUrl, word);
  const givenUp = ({ thread_id }: RunId) =>
    until(async () => (await (await server.fetch(`/runs/webhooks?thread_id=${thread_id}`)).json()).length);

  test("is nowhere after a graph's rollback", async () => {
    const { line, run } = await held({ input: { topic: long("rolledback") }, webhook, durability: "sync" });
    expect(await holding("rolledback")).toEqual(expect.arrayContaining(["input_texts", "long_requests", "parts"]));
    await cancel(run, "rollback");
    await givenUp(run);
    expect(await holding("rolledback")).toEqual([]);
    expect(await line.wait({ input: {}, config: tracing().config })).toMatchObject({ topic: "the turn before" });
  });

  test("is nowhere after a coding agent's rollback, its output neither", async () => {
    const { thread_id } = await server.turn(await server.thread(), "shell", "true");
    const run = await server.submit(
      thread_id,
      "shell",
      `: ${long("typed")}; yes printed | head -99 | tr p P; sleep 600`,
    );
    await server.saw(run, "Printed");
    await cancel(run, "rollback");
    expect([await holding("typed"), await holding("Printed")]).toEqual([[], []]);
    expect((await server.turn(thread_id, "shell", "true")).status).toBe("success");
  });

  // With this durability the steps on the way are only in the run's events.
  const aside = (thread: string, topic: string, options: object = {}) =>
    server.client.runs.create(thread, "aside", { input: { topic }, durability: "exit", ...options });

  test("stays after its deletion only as far as the thread's state has it", async () => {
    const thread = await server.thread();
    const run = await server.ended(await aside(thread, "spoken", { webhook }));
    await givenUp(run);
    expect([await holding("spoken"), await holding("SPOKEN")]).toEqual([
      expect.arrayContaining(["runs", "outbox"]),
      expect.arrayContaining(["parts"]),
    ]);
    await server.client.runs.delete(thread, run.run_id);
    expect([await holding("spoken"), await holding("SPOKEN")]).toEqual([[], []]);
    expect((await server.client.threads.getState(thread)).values).toEqual(run.values);
  });

  test("goes when the run that is at work during its deletion ends, which keeps what it uses", async () => {
    const thread = await server.thread();
    const first = await server.ended(await aside(thread, "earlier"));
    const { config, visited, open } = tracing("forget");
    const second = await aside(thread, "later", { config });
    await until(() => visited().length > 0);
    await server.client.runs.delete(thread, first.run_id);
    open();
    await server.ended(second);
    expect(await holding("EARLIER")).toEqual([]);
    expect(JSON.stringify(await server.frames(second, ["values"]))).toContain("LATER LATER");
  });
});
