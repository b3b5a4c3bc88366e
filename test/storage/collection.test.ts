// Each race is staged between two processes: one is stopped at a named point while the other goes on.
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { afterEach, expect, test } from "vitest";
import { openRunCheckpoint } from "../../src/index.js";
import { queryOnce } from "../support/postgres.js";
import { killServers, Server, sharedStorage, tidemark, writeConfig } from "../support/server.js";
import { packFiles } from "../support/stored-objects.js";
import { until } from "../support/until.js";

afterEach(killServers);

const agents = { shell: { type: "command", sandbox: { retainCheckpoints: 1 } } };
const SAME_FILES = "seq 1 300000 | gzip -1 > data; touch -d 2020-01-01 data . /state";

async function cluster(checkpoints = {}) {
  const storage = await sharedStorage();
  const config = writeConfig({ agents, checkpoints: { deleteAfterSeconds: 0, ...checkpoints } });
  const [worker, other] = await Promise.all([
    Server.start(config, { args: storage.args }),
    Server.start(config, { args: [...storage.args, "--role", "api"] }),
  ]);
  const command = async (...args: string[]) =>
    JSON.parse((await tidemark([...args, "--json", "--config", config, ...storage.args])).stdout);
  const sql = (text: string) => queryOnce(storage.databaseUrl, text);
  /** Leaves a thread's packs live and unused, as a crash right after deleting it would. */
  const unusedPacks = async () => {
    await worker.turn(await worker.thread(), "shell", SAME_FILES);
    await sql("DELETE FROM tidemark.threads");
    return packFiles(storage.storeFolder);
  };
  const expectSound = async (run) => {
    expect(run.status).toBe("success");
    expect((await other.workspace(run, "/archive")).status).toBe(200);
    const report = await command("gc");
    expect(await command("verify", "--deep")).toMatchObject({ ok: true, objects: report.kept.objects });
    expect(packFiles(storage.storeFolder)).toHaveLength(report.kept.objects);
  };
  return { ...storage, worker, other, command, sql, unusedPacks, expectSound };
}

test.each(["pack.leased", "pack.stored", "outcome.before-commit"])(
  "a capture that reuses an unused pack keeps it from a collection at %s",
  async (point) => {
    const { worker, other, command, unusedPacks, expectSound, storeFolder } = await cluster();
    const reused = await unusedPacks();
    const fault = await worker.arm(point, "SIGSTOP");
    const run = await other.submit(await other.thread(), "shell", SAME_FILES);
    await fault.reached();
    expect((await command("gc")).kept.objects).toBeGreaterThan(0);
    worker.process.child.kill("SIGCONT");
    await expectSound(await other.ended(run));
    expect(packFiles(storeFolder).filter((file) => reused.includes(file))).not.toEqual([]);
  },
);

test.each(["collect.locked", "collect.condemned", "collect.deleted"])(
  "a collector that stalls at %s and deletes late cannot hit a new copy of the same bytes",
  async (point) => {
    const { worker, other, unusedPacks, expectSound } = await cluster();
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
  const { worker, command, databaseUrl, storeUrl } = await cluster();
  const first = await worker.turn(await worker.thread(), "shell", "seq 1 100000 > data");
  const reader = await openRunCheckpoint({
    databaseUrl,
    checkpointStore: storeUrl,
    threadId: first.thread_id,
    runId: first.run_id,
  });
  await worker.turn(first.thread_id, "shell", "rm data");
  expect(await worker.file(first, "data")).toBe(410);
  const held = (await command("gc")).kept.bytes;
  expect(await reader.readFile("data", "utf8")).toMatch(/\n100000\n$/);
  await reader.close();
  expect((await command("gc")).kept.bytes).toBeLessThan(held / 2);
});

test("what crashes leave is reported by a dry run and then collected", async () => {
  const { worker, other, command, expectSound, storeFolder } = await cluster();
  const kept = await worker.turn(await worker.thread(), "shell", "echo kept > a");
  const fault = await worker.arm("outcome.before-commit", "SIGKILL");
  const run = await other.submit(await other.thread(), "shell", "head -c 100000 /dev/urandom > lost");
  await fault.reached();
  const late = join(dirname(packFiles(storeFolder)[0]), `${"0".repeat(64)}-${"0".repeat(12)}`);
  mkdirSync(dirname(late), { recursive: true });
  writeFileSync(late, "an upload that outlived its row");

  const files = packFiles(storeFolder);
  expect(await command("gc", "--dry-run")).toMatchObject({ deleted: { objects: 0 }, orphans: { objects: 1 } });
  expect(packFiles(storeFolder)).toEqual(files);
  await other.client.runs.cancel(run.thread_id, run.run_id, true);
  await until(async () => (await command("gc")).kept.bytes < 10_000);
  await expectSound(kept);
});

test("deleteAfterSeconds keeps unused objects for a backup of the database", async () => {
  const { command, unusedPacks, sql, storeFolder, args } = await cluster({ deleteAfterSeconds: 3600 });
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
  const { worker, sql, storeFolder } = await cluster({ sweepIntervalSeconds: 0.2 });
  await worker.turn(await worker.thread(), "shell", SAME_FILES);
  expect(packFiles(storeFolder)).not.toEqual([]);
  await sql("DELETE FROM tidemark.threads");
  await until(() => packFiles(storeFolder).length === 0);
});

test("a file that Tidemark did not write is never collected", async () => {
  const { command, storeFolder } = await cluster();
  mkdirSync(join(storeFolder, "packs/holiday"), { recursive: true });
  writeFileSync(join(storeFolder, "packs/holiday/mine.zip"), "mine");
  expect(await command("gc")).toMatchObject({ orphans: { objects: 0 } });
  expect(packFiles(storeFolder)).toHaveLength(1);
});
