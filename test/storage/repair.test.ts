// Damage to stored objects is found in the background, and undone from whatever still has the contents.
import { renameSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, test } from "vitest";
import { queryOnce } from "../support/postgres.js";
import { killServers, Server, sharedStorage, tidemark } from "../support/server.js";
import { packFiles, scramble } from "../support/stored-objects.js";
import { until } from "../support/until.js";

afterEach(killServers);

const agents = { shell: { type: "command" } };
const COLD = { config: { configurable: { cold: true } } };
const WRITE = "head -c 600000 /dev/urandom > a; mkdir d; (cd d; touch $(seq 500)); echo home > ~/h";
const READ = "cksum < a; ls d | wc -l; cat ~/h";

async function verification(server: Server) {
  return (await (await server.fetch("/operations")).json()).storage.verification;
}

async function restartCold(server: Server) {
  await server.end();
  rmSync(join(server.dataDir, "work"), { recursive: true });
  await server.start();
}

test("a warm turn goes on from a damaged checkpoint, and builds on nothing damaged", async () => {
  const server = await Server.on("postgres", { agents, checkpoints: { verifyBytesPerSecond: 0 } });
  const thread = await server.thread();
  await server.turn(thread, "shell", WRITE);
  const before = await server.turn(thread, "shell", `touch b; ${READ}`);
  const fork = await (await server.fetch(`/threads/${thread}/copy`, { json: {} })).json();

  // One loss shows, and the other damage does not.
  const [lost, ...others] = packFiles(server.storeFolder).sort((a, b) => statSync(b).size - statSync(a).size);
  rmSync(lost);
  others.forEach(scramble);
  expect((await server.turn(thread, "shell", `touch c; ${READ}`)).reply).toBe(before.reply);
  expect((await server.turn(thread, "shell", READ, COLD)).reply).toBe(before.reply);
  expect((await server.turn(fork.thread_id, "shell", READ)).reply).toBe(before.reply);

  // A new process has not seen the file list, and would first read it when the turn's work is done.
  await server.end();
  packFiles(server.storeFolder).forEach(scramble);
  await server.start();
  expect((await server.turn(thread, "shell", `echo kept > e; ${READ}`)).reply).toBe(before.reply);
  expect((await server.turn(thread, "shell", `cat e; ${READ}`, COLD)).reply).toBe(`kept\n${before.reply}`);
  expect(await verification(server)).toMatchObject({ bytes_per_second: 0, read_bytes: 0 });
});

test("nothing is repaired into a store that is not mounted, and the working copy is kept for later", async () => {
  const server = await Server.on("postgres", { agents });
  const thread = await server.thread();
  const before = await server.turn(thread, "shell", `${WRITE}; ${READ}`);
  renameSync(server.storeFolder, `${server.storeFolder}.away`);
  expect((await server.turn(thread, "shell", READ)).error.message).toContain("is not the one that this database uses");
  expect(packFiles(server.storeFolder)).toEqual([]);
  rmSync(server.storeFolder, { recursive: true, force: true });
  renameSync(`${server.storeFolder}.away`, server.storeFolder);
  for (const file of packFiles(server.storeFolder)) rmSync(file);
  expect((await server.turn(thread, "shell", READ)).reply).toBe(before.reply);
});

test("the background pass finds damage, and an idle working copy undoes it", async () => {
  const server = await Server.start({ agents, checkpoints: { verifyIntervalSeconds: 0.5, verifyBytesPerSecond: 1e8 } });
  const thread = await server.thread();
  await server.turn(thread, "shell", WRITE);
  const before = await server.turn(thread, "shell", `touch b; ${READ}`);
  packFiles(server.storeFolder).forEach(scramble);
  await until(async () => (await verification(server)).repairs > 0);
  expect(server.process.output.stderr).toContain("A stored object is damaged");
  await restartCold(server);
  expect((await server.turn(thread, "shell", READ)).reply).toBe(before.reply);
});

test("an earlier checkpoint is repaired too, where the latest has the same contents", async () => {
  const server = await Server.on("postgres", { agents, checkpoints: { verifyBytesPerSecond: 0 } });
  const thread = await server.thread();
  const first = await server.turn(thread, "shell", `echo one > b; ${WRITE}; cksum < a`);
  const [contents] = packFiles(server.storeFolder).sort((a, b) => statSync(b).size - statSync(a).size);
  await server.turn(thread, "shell", "echo new > c");
  rmSync(contents);
  expect((await tidemark(["verify", "--url", server.url])).stdout).toContain(first.run_id);
  await until(async () => (await verification(server)).damaged_objects === 0);
  expect((await tidemark(["verify", "--deep", "--url", server.url])).code).toBe(0);
  const rewind = { ...COLD, checkpointId: first.checkpoint_id };
  expect((await server.turn(thread, "shell", "ls; cksum < a", rewind)).reply).toBe(`a\nb\nd\n${first.reply}`);
});

test("one replica finds the damage, and another's download cache undoes it", async () => {
  const { args, storeFolder } = await sharedStorage();
  const checkpoints = { verifyBytesPerSecond: 0 };
  const worker = await Server.start({ agents, checkpoints }, { args });
  const run = await worker.turn(await worker.thread(), "shell", "echo one > a");
  await worker.end();
  const cached = { agents, checkpoints: { ...checkpoints, cacheBytes: 10_000_000 } };
  const api = await Server.start(cached, { args: [...args, "--role", "api"] });
  expect(await api.file(run, "a")).toBe("one\n");
  const verify = async (...flags: string[]) => (await tidemark(["verify", "--deep", ...flags])).code;

  packFiles(storeFolder).forEach(scramble);
  expect([await verify("--url", api.url), await verify(...args)]).toEqual([0, 0]);
  await api.end();
  for (const file of packFiles(storeFolder)) rmSync(file);
  expect(await verify(...args)).toBe(1);
  await api.start();
  await until(async () => (await verification(api)).damaged_objects === 0);
  expect(await verify(...args)).toBe(0);
});

test("replicas share one pass and its rate, and go on from where it was after a restart", async () => {
  const { args, databaseUrl, storeFolder } = await sharedStorage();
  const sql = (text: string) => queryOnce(databaseUrl, text);
  // At this rate each batch is one pack, and the next is hours away.
  const slow = { agents, checkpoints: { verifyBytesPerSecond: 1 } };
  const first = await Server.start(slow, { args });
  for (const text of ["one", "two", "three"]) await first.turn(await first.thread(), "shell", `echo ${text} > a`);
  await restartCold(first);
  const second = await Server.start(slow, { args });
  const total = (await verification(first)).pending_bytes;
  await sql("UPDATE tidemark.packs SET created_at = created_at - interval '1 minute'");
  const read = await until(async () => (await verification(first)).read_bytes);
  expect(await sql("SELECT size FROM tidemark.packs WHERE verified_at IS NOT NULL")).toEqual([{ size: read }]);
  expect(await sql("SELECT 1 FROM tidemark.verification WHERE due_at > now() + interval '18 hours'")).toHaveLength(1);
  await Promise.all([first.end(), second.end()]);

  packFiles(storeFolder).forEach(scramble);
  const [server] = await Promise.all([1, 2].map(() => Server.start({ agents }, { args })));
  await until(async () => (await verification(server)).read_bytes >= total);
  const damaged = packFiles(storeFolder).length - 1;
  expect(await verification(server)).toMatchObject({
    bytes_per_second: 1024 * 1024,
    read_bytes: total,
    pending_bytes: 0,
    damaged_objects: damaged,
    damaged_threads: 2,
  });
  expect(await (await server.fetch("/metrics")).text()).toContain(`tidemark_damaged_objects ${damaged}\n`);
});
