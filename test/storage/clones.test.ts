// A physical copy of a database is given the original's store. Neither may delete what the other needs.
import { cpSync, readdirSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, expect, onTestFinished, test } from "vitest";
import { temporaryFolder } from "../support/folders.js";
import { clonePostgres, type PostgresServer, queryOnce, startPostgres } from "../support/postgres.js";
import { killServers, Server, sharedStorage, tidemark, writeConfig } from "../support/server.js";
import { packFiles } from "../support/stored-objects.js";
import { until } from "../support/until.js";

const settings = { agents: { shell: { type: "command" } }, checkpoints: { deleteAfterSeconds: 0 } };
const config = writeConfig(settings);
let postgres: PostgresServer;

beforeAll(async () => {
  postgres = await startPostgres({ fsync: "off" });
});
afterEach(killServers);
afterAll(() => postgres.stop());

async function gc(args: string[]) {
  return JSON.parse((await tidemark(["gc", "--json", ...args])).stdout);
}

async function holdOf(server: Server) {
  return (await (await server.fetch("/operations")).json()).storage.hold;
}

/** Production, with two threads. */
async function production() {
  const storage = await sharedStorage(await postgres.createDatabase());
  const server = await Server.start(config, { args: storage.args });
  const one = await server.turn(await server.thread(), "shell", "echo one > a");
  const two = await server.turn(await server.thread(), "shell", "echo two > a");
  const clone = async () => {
    const copy = await clonePostgres(postgres);
    onTestFinished(copy.stop);
    const url = new URL(new URL(storage.databaseUrl).pathname, copy.url).href;
    return { url, args: ["--database-url", url, "--checkpoint-store", storage.storeUrl] };
  };
  return { ...storage, server, one, two, clone };
}

test("a clone of a stopped production deletes nothing, and production notices it after it has gone", async () => {
  const { server, one, two, clone, args, storeFolder } = await production();
  await server.end();
  const copy = await clone();
  const doctor = await tidemark(["doctor", "--config", config, ...copy.args]);
  expect(doctor.stdout).toMatch(/warning +Stored objects: Nothing is deleted.*copied or moved/);

  const staging = await Server.start(config, { args: copy.args });
  const own = await staging.turn(await staging.thread(), "shell", "echo staging > a");
  const files = packFiles(storeFolder);
  await staging.client.threads.delete(one.thread_id);
  const refused = await tidemark(["gc", ...copy.args]);
  expect(refused).toMatchObject({ code: 1, stdout: expect.stringContaining("Waiting for `tidemark adopt`") });
  expect(await holdOf(staging)).toMatchObject({ reason: "moved" });
  expect(await staging.file(own, "a")).toBe("staging\n");
  expect((await staging.end()).stderr).toContain("Nothing is deleted");

  await server.start();
  await server.client.threads.delete(two.thread_id);
  expect(await gc(args)).toMatchObject({
    hold: { reason: "shared" },
    deleted: { objects: 0 },
    orphans: { objects: 0 },
  });
  expect(await (await server.fetch("/metrics")).text()).toContain("tidemark_deletion_held 1");
  expect(packFiles(storeFolder)).toEqual(files);

  // The clone leaves with a copy of the objects, and production keeps its marker.
  const elsewhere = `file://${temporaryFolder()}`;
  expect((await tidemark(["move", ...copy.args, "--to-store", elsewhere])).code).toBe(0);
  expect((await gc(args)).hold).not.toBe(null);
  expect((await tidemark(["adopt", ...args])).code).toBe(0);
  const report = await gc(args);
  expect([report.hold, await holdOf(server)]).toEqual([null, null]);
  expect(packFiles(storeFolder)).toHaveLength(report.kept.objects);
  expect(await server.file(one, "a")).toBe("one\n");
  const moved = ["--database-url", copy.url, "--checkpoint-store", elsewhere];
  expect([(await gc(moved)).hold, (await tidemark(["verify", "--deep", ...moved])).code]).toEqual([null, 0]);
});

test("stamps alone stop a clone that seems to be in production's place, and stop production's collector", async () => {
  const { server, one, two, clone, args, storeFolder, databaseUrl } = await production();
  const copy = await clone();
  await queryOnce(copy.url, "UPDATE tidemark.installation SET database_places = '{}'");
  // What a running production does once a minute.
  expect((await gc(args)).hold).toBe(null);
  const staging = await Server.start(config, { args: copy.args });
  const files = packFiles(storeFolder);
  await Promise.all([staging.client.threads.delete(one.thread_id), server.client.threads.delete(two.thread_id)]);
  expect((await until(() => holdOf(server))).reason).toBe("shared");
  expect(await queryOnce(databaseUrl, "SELECT 1 FROM tidemark.packs WHERE state = 'deleting'")).not.toEqual([]);
  expect((await gc(copy.args)).hold.reason).toBe("shared");
  expect(packFiles(storeFolder)).toEqual(files);

  // Adopting is not enough while the other goes on.
  await queryOnce(databaseUrl, "UPDATE tidemark.installation SET delete_after_seconds = 3600");
  await tidemark(["adopt", ...args]);
  await gc(copy.args);
  expect((await gc(args)).hold.reason).toBe("shared");
});

test("one database raises no alarm: not with replicas that stamp at once, stall or crash, nor after its own crash", async () => {
  const { server, one, args, storeFolder, databaseUrl } = await production();
  const other = await Server.start(config, { args });
  const sweep = async (replica: Server) => (await replica.fetch("/storage/gc", { json: {} })).json();
  const holds = async (...replicas: Server[]) => (await Promise.all(replicas.map(sweep))).map(({ hold }) => hold);
  expect(new Set(await holds(...Array(10).fill([server, other]).flat()))).toEqual(new Set([null]));

  const stall = await other.arm("stamp.recorded", "SIGSTOP");
  const late = holds(other);
  await stall.reached();
  await holds(server, server);
  other.process.child.kill("SIGCONT");
  expect(await late).toEqual([null]);

  const crash = await other.arm("stamp.recorded", "SIGKILL");
  sweep(other).catch(() => {});
  await crash.reached();
  await server.client.threads.delete(one.thread_id);
  await server.end();
  await postgres.crash();
  await postgres.restart();
  await queryOnce(databaseUrl, "UPDATE tidemark.installation SET stamp_count = stamp_count + 9990");
  const report = await gc(args);
  expect(report.hold).toBe(null);
  expect(packFiles(storeFolder)).toHaveLength(report.kept.objects);
  expect(readdirSync(join(storeFolder, "stamps"))).toHaveLength(1);
  expect((await queryOnce(databaseUrl, "SELECT 1 FROM tidemark.stamps")).length).toBeLessThan(12);
});

test("a copied data folder with a shared store deletes nothing, even at the original's path", async () => {
  const storeFolder = temporaryFolder();
  const store = ["--checkpoint-store", `file://${storeFolder}`];
  const server = await Server.start(config, { args: store });
  const run = await server.turn(await server.thread(), "shell", "echo one > a");
  await server.end();
  expect((await gc([...server.dataArgs, ...store])).hold).toBe(null);
  renameSync(server.dataDir, `${server.dataDir}.original`);
  cpSync(`${server.dataDir}.original`, server.dataDir, { recursive: true });

  await server.start();
  writeFileSync(packFiles(storeFolder)[0].replace(/.{12}$/, "0".repeat(12)), "the original's");
  const files = packFiles(storeFolder);
  await server.client.threads.delete(run.thread_id);
  expect(await gc(server.dataArgs)).toMatchObject({ hold: { reason: "moved" }, waiting: { objects: files.length } });
  expect((await tidemark(["doctor", ...server.dataArgs, ...store])).stdout).toContain("Nothing is deleted");
  expect(packFiles(storeFolder)).toEqual(files);
});
