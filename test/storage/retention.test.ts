import { statSync } from "node:fs";
import { beforeAll, describe, expect, test } from "vitest";
import { CheckpointObjectNotFound, openRunCheckpoint } from "../../src/index.js";
import { queryOnce } from "../support/postgres.js";
import { DATABASES, GRAPHS, Server, sharedStorage, tidemark } from "../support/server.js";
import { packFiles } from "../support/stored-objects.js";
import { until } from "../support/until.js";

const REWRITE = (n: number) => `echo ${n} > n; head -c 300000 /dev/urandom > noise`;
const storedBytes = (folder: string) => packFiles(folder).reduce((sum, file) => sum + statSync(file).size, 0);

describe.each(DATABASES)("on the %s database", (database) => {
  let server: Server;
  beforeAll(async () => {
    const keeping = (retainCheckpoints) => ({ type: "command", sandbox: { retainCheckpoints } });
    const agents = { shell: { type: "command" }, all: keeping(null), one: keeping(1) };
    // The default store is in the data folder, and so deletes at once by default.
    const checkpoints = database === "embedded" ? {} : { deleteAfterSeconds: 0 };
    server = await Server.on(database, { agents, checkpoints });
    return () => server.end();
  });
  const turns = async (thread: string, agent: string, count: number) => {
    const runs = [];
    for (let n = 0; n < count; n++) runs.push(await server.turn(thread, agent, REWRITE(n)));
    return runs;
  };
  const readAll = (runs) => Promise.all(runs.map((run) => server.file(run, "n")));
  const gc = async () => (await server.fetch("/storage/gc", { json: {} })).json();

  test("three turns are kept by default, the rest are gone for good, and deleting the thread frees all", async () => {
    const thread = await server.thread();
    const runs = await turns(thread, "shell", 5);
    await server.turn(thread, "shell", "exit 1");
    expect(await readAll(runs)).toEqual([410, 410, "2\n", "3\n", "4\n"]);
    expect(await (await server.workspace(runs[0])).json()).toMatchObject({ error: "CheckpointObjectNotFound" });
    const opening = openRunCheckpoint({ url: server.url, threadId: thread, runId: runs[0].run_id });
    await expect(opening).rejects.toThrow(CheckpointObjectNotFound);
    await expect(server.submit(thread, "shell", "ls", { checkpointId: runs[0].checkpoint_id })).rejects.toThrow("410");
    expect(await server.client.runs.join(thread, runs[0].run_id)).toEqual(runs[0].values);

    await until(async () => (await gc()).kept.bytes < 1_000_000);
    expect(storedBytes(server.storeFolder)).toBeGreaterThan(900_000);
    await server.client.threads.delete(thread);
    await until(() => packFiles(server.storeFolder).length === 0);
  });

  // What follows is the same SQL on either database, so each has a part of it.
  if (database === "embedded") {
    test("two threads with the same files share their objects, and one outlives the other", async () => {
      const script = "seq 1 900000 | gzip -1 > data";
      const before = (await gc()).kept.bytes;
      const first = await server.turn(await server.thread(), "shell", script);
      const added = (await gc()).kept.bytes - before;
      const second = await server.turn(await server.thread(), "shell", script);
      expect((await gc()).kept.bytes - before).toBeLessThan(added * 1.15);
      await server.client.threads.delete(first.thread_id);
      await gc();
      expect((await (await server.workspace(second, "/file?path=data")).arrayBuffer()).byteLength).toBeGreaterThan(
        1_000_000,
      );
      expect((await tidemark(["verify", "--deep", ...server.dataArgs])).code).toBe(0);
    });
    return;
  }

  test("null keeps every turn", async () => {
    expect(await readAll(await turns(await server.thread(), "all", 4))).toEqual(["0\n", "1\n", "2\n", "3\n"]);
  });

  test("a pinned checkpoint stays, and protects its thread, until it is unpinned", async () => {
    const thread = await server.thread();
    const [run] = await turns(thread, "one", 1);
    const pin = (verb: string) => tidemark(["checkpoints", verb, thread, run.checkpoint_id, "--url", server.url]);
    expect((await pin("pin")).code).toBe(0);
    expect(await readAll([run, ...(await turns(thread, "one", 2))])).toEqual(["0\n", 410, "1\n"]);
    await expect(server.client.threads.delete(thread)).rejects.toThrow("CheckpointPinned");
    await pin("unpin");
    await turns(thread, "one", 1);
    expect(await readAll([run])).toEqual([410]);
    expect(await pin("pin")).toMatchObject({ code: 1, stderr: expect.stringContaining("removed by retention") });
  });

  test("a run can rewind to a kept checkpoint, which retention leaves alone while the run waits", async () => {
    const thread = await server.thread();
    const first = await server.turn(thread, "one", "touch a");
    await server.fetch("/pauses/agents/one", { method: "PUT", body: "{}" });
    await server.submit(thread, "one", "touch b");
    const waiting = await server.submit(thread, "one", "ls", { checkpointId: first.checkpoint_id });
    await server.fetch("/pauses/agents/one", { method: "DELETE" });
    const rewound = await server.ended(waiting);
    expect(rewound.values.messages.map((message) => message.content)).toEqual(["touch a", "", "ls", "a\n"]);
  });

  test("a rewind holds though its run fails, and can be repeated", async () => {
    const thread = await server.thread();
    const [first] = await turns(thread, "shell", 3);
    const rewind = (script: string) => server.turn(thread, "shell", script, { checkpointId: first.checkpoint_id });
    expect([(await rewind("cat n")).reply, (await rewind("echo 9 > n; cat n")).reply]).toEqual(["0\n", "9\n"]);
    await rewind("exit 1");
    expect((await server.turn(thread, "shell", "cat n")).reply).toBe("0\n");
  });
});

describe("storage grows only with the conversation", () => {
  const [TURNS, STEPS] = process.env.TEST_FULL_SIZE ? [200, 1000] : [30, 300];
  const tableBytes = async (url: string) => {
    const size = (column: string, table: string) => `(SELECT sum(octet_length(${column})) FROM tidemark.${table})`;
    const sql = `SELECT ${size("body", "parts")} + ${size("body", "events")} + ${size("state", "checkpoints")} AS bytes`;
    return Number((await queryOnce(url, sql))[0].bytes);
  };

  test(`over ${TURNS} turns of a coding thread, whose head still restores`, async () => {
    const { args, databaseUrl, storeFolder } = await sharedStorage();
    const config = { agents: { shell: { type: "command" } }, checkpoints: { deleteAfterSeconds: 0 } };
    const server = await Server.start(config, { args });
    const thread = await server.thread();
    const sizes = [];
    for (let half = 0; half < 2; half++) {
      const runs = [];
      for (let n = 0; n < TURNS / 2; n++) {
        runs.push(
          await server.submit(
            thread,
            "shell",
            "head -c 750 /dev/urandom | base64 | tee last; echo >> lines; head -c 20000 /dev/urandom > noise",
          ),
        );
      }
      await server.ended(runs.at(-1));
      sizes.push(await tableBytes(databaseUrl));
    }
    expect(sizes[1]).toBeLessThan(sizes[0] * 2.2);
    await tidemark(["gc", "--url", server.url]);
    expect(storedBytes(storeFolder)).toBeLessThan(TURNS * 5000);
    await server.end();
    const other = await Server.start({ agents: { shell: { type: "command" } } }, { args });
    expect((await other.turn(thread, "shell", "wc -l < lines")).reply).toBe(`${TURNS}\n`);
    await other.end();
  }, 600_000);

  test(`over ${STEPS} graph steps that each add 1 KB`, async () => {
    const { args, databaseUrl } = await sharedStorage();
    const server = await Server.start({ graphs: { count: `${GRAPHS}:count` } }, { args });
    const payload = { input: { steps: STEPS, size: 1000 }, config: { recursion_limit: 2000 } };
    expect((await server.client.runs.wait(await server.thread(), "count", payload)).log).toHaveLength(STEPS);
    // Storing the whole list at each step would take 45 MB for 300 steps, and 500 MB for 1,000.
    expect(await tableBytes(databaseUrl)).toBeLessThan(STEPS * 10_000);
    await server.end();
  }, 600_000);
});
