// Each race is staged between two processes: one is stopped at a named point while the other goes on.
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { beforeAll, beforeEach, describe, expect, onTestFinished, test } from "vitest";
import { openRunCheckpoint } from "../../src/index.js";
import { queryOnce } from "../support/postgres.js";
import { Server, sharedStorage, tidemark, writeConfig } from "../support/server.js";
import { packFiles } from "../support/stored-objects.js";
import { until } from "../support/until.js";

const agents = { shell: { type: "command", sandbox: { retainCheckpoints: 1 } } };
const SAME_FILES = "seq 1 300000 | gzip -1 > data; touch -d 2020-01-01 data . /state";

/** A worker on a database and a store of its own. */
async function installation(checkpoints = {}) {
  const storage = await sharedStorage();
  const config = writeConfig({ agents, checkpoints: { deleteAfterSeconds: 0, ...checkpoints } });
  const worker = await Server.start(config, { args: storage.args });
  const command = async (...args: string[]) =>
    JSON.parse((await tidemark([...args, "--json", "--config", config, ...storage.args])).stdout);
  const sql = (text: string) => queryOnce(storage.databaseUrl, text);
  /** Leaves a thread's packs live and unused, as a crash right after deleting it would. */
  const unusedPacks = async () => {
    await worker.turn(await worker.thread(), "shell", SAME_FILES);
    await sql("DELETE FROM tidemark.threads");
    return packFiles(storage.storeFolder);
  };
  return { ...storage, config, worker, command, sql, unusedPacks };
}

/** The same with a second replica, which does no work and collects when it is asked to. */
async function startCluster() {
  const first = await installation({ sweepIntervalSeconds: 86_400 });
  const other = await Server.start(first.config, { args: [...first.args, "--role", "api"] });
  const ask = async (route: string, json = {}) => (await other.fetch(`/storage/${route}`, { json })).json();
  const gc = () => ask("gc");
  const expectSound = async (run) => {
    expect(run.status).toBe("success");
    expect((await other.workspace(run, "/archive")).status).toBe(200);
    const report = await gc();
    expect(await ask("verify", { deep: true })).toMatchObject({ ok: true, objects: report.kept.objects });
    expect(packFiles(first.storeFolder)).toHaveLength(report.kept.objects);
  };
  return { ...first, other, gc, expectSound };
}

describe("on two replicas", () => {
  let cluster: Awaited<ReturnType<typeof startCluster>>;
  beforeAll(async () => {
    cluster = await startCluster();
    return () => Promise.all([cluster.worker.end("SIGKILL"), cluster.other.end("SIGKILL")]);
  });
  beforeEach(async () => {
    await cluster.sql("DELETE FROM tidemark.threads");
    await until(async () => (await cluster.gc()).kept.objects === 0 && packFiles(cluster.storeFolder).length === 0);
  });

  test.each(["pack.leased", "pack.stored", "outcome.before-commit"])(
    "a capture that reuses an unused pack keeps it from a collection at %s",
    async (point) => {
      const { worker, other, gc, unusedPacks, expectSound, storeFolder } = cluster;
      const reused = await unusedPacks();
      const fault = await worker.arm(point, "SIGSTOP");
      const run = await other.submit(await other.thread(), "shell", SAME_FILES);
      await fault.reached();
      expect((await gc()).kept.objects).toBeGreaterThan(0);
      worker.process.child.kill("SIGCONT");
      await expectSound(await other.ended(run));
      expect(packFiles(storeFolder).filter((file) => reused.includes(file))).not.toEqual([]);
    },
  );

  test.each(["collect.locked", "collect.condemned", "collect.deleted"])(
    "a collector that stalls at %s and deletes late cannot hit a new copy of the same bytes",
    async (point) => {
      const { worker, other, unusedPacks, expectSound } = cluster;
      await unusedPacks();
      const fault = await other.arm(point, "SIGSTOP");
      const collecting = other.fetch("/storage/gc", { json: {} }).then((response) => response.text());
      await fault.reached();
      const run = await worker.turn(await worker.thread(), "shell", SAME_FILES);
      other.process.child.kill("SIGCONT");
      await collecting;
      await expectSound(run);
    },
  );

  test("an open reader keeps its objects through retention and collection, until it closes", async () => {
    const { worker, gc, databaseUrl, storeUrl } = cluster;
    const first = await worker.turn(await worker.thread(), "shell", "seq 1 100000 > data");
    const reader = await openRunCheckpoint({
      databaseUrl,
      checkpointStore: storeUrl,
      threadId: first.thread_id,
      runId: first.run_id,
    });
    await worker.turn(first.thread_id, "shell", "rm data");
    expect(await worker.file(first, "data")).toBe(410);
    const held = (await gc()).kept.bytes;
    expect(await reader.readFile("data", "utf8")).toMatch(/\n100000\n$/);
    await reader.close();
    expect((await gc()).kept.bytes).toBeLessThan(held / 2);
  });

  test("a file that Tidemark did not write is never collected", async () => {
    const { gc, storeFolder } = cluster;
    mkdirSync(join(storeFolder, "packs/holiday"), { recursive: true });
    onTestFinished(() => rmSync(join(storeFolder, "packs/holiday"), { recursive: true }));
    writeFileSync(join(storeFolder, "packs/holiday/mine.zip"), "mine");
    expect(await gc()).toMatchObject({ orphans: { objects: 0 } });
    expect(packFiles(storeFolder)).toHaveLength(1);
  });

  test("what crashes leave is reported by a dry run and then collected", async () => {
    const { worker, other, command, gc, expectSound, storeFolder } = cluster;
    const kept = await worker.turn(await worker.thread(), "shell", "echo kept > a");
    const fault = await worker.arm("outcome.before-commit", "SIGKILL");
    const run = await other.submit(await other.thread(), "shell", "head -c 100000 /dev/urandom > lost");
    await fault.reached();
    await worker.process.exited;
    onTestFinished(async () => void (await worker.start()));
    const late = join(dirname(packFiles(storeFolder)[0]), `${"0".repeat(64)}-${"0".repeat(12)}`);
    mkdirSync(dirname(late), { recursive: true });
    writeFileSync(late, "an upload that outlived its row");

    const files = packFiles(storeFolder);
    expect(await command("gc", "--dry-run")).toMatchObject({ deleted: { objects: 0 }, orphans: { objects: 1 } });
    expect(packFiles(storeFolder)).toEqual(files);
    await other.client.runs.cancel(run.thread_id, run.run_id, true);
    await until(async () => (await gc()).kept.bytes < 10_000);
    await expectSound(kept);
  });
});

test("deleteAfterSeconds keeps unused objects for a backup of the database", async () => {
  const { worker, command, unusedPacks, sql, storeFolder, args } = await installation({ deleteAfterSeconds: 3600 });
  onTestFinished(() => void worker.end("SIGKILL"));
  const files = await unusedPacks();
  expect((await tidemark(["gc", ...args])).stdout).toContain("Deleted 0 unused objects");
  expect(await command("gc")).toMatchObject({ deleted: { objects: 0 }, waiting: { objects: files.length } });
  expect(packFiles(storeFolder)).toEqual(files);
  await sql("UPDATE tidemark.packs SET condemned_at = condemned_at - interval '1 hour'");
  expect(await command("gc", "--dry-run")).toMatchObject({ deleted: { objects: files.length } });
  expect(await command("gc")).toMatchObject({ deleted: { objects: files.length } });
  expect(packFiles(storeFolder)).toEqual([]);
});

test("the background sweep collects with no command", async () => {
  const { worker, sql, storeFolder } = await installation({ sweepIntervalSeconds: 0.2 });
  onTestFinished(() => void worker.end("SIGKILL"));
  await worker.turn(await worker.thread(), "shell", SAME_FILES);
  expect(packFiles(storeFolder)).not.toEqual([]);
  await sql("DELETE FROM tidemark.threads");
  await until(() => packFiles(storeFolder).length === 0);
});
