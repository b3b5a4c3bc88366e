// The procedures in docs/deployment.md for backing up, restoring and moving a server's data.
import { execFileSync } from "node:child_process";
import { cpSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, test } from "vitest";
import { commandPath } from "../scripts/programs.mjs";
import { cleanEnvironment } from "./support/environment.js";
import { temporaryFolder } from "./support/folders.js";
import { createBucket } from "./support/minio.js";
import { createDatabase } from "./support/postgres.js";
import { GRAPHS, killServers, Server, sharedStorage, tidemark } from "./support/server.js";
import { packFiles, scramble } from "./support/stored-objects.js";

afterEach(killServers);

const TEXT = 'a\0b \ud800 \\u0000 ("x",y) {}';
const config = { agents: { shell: { type: "command" } }, graphs: { ask: `${GRAPHS}:ask` } };

test("the embedded default is backed up by a copy, and moves to PostgreSQL with its paused and waiting work", async () => {
  const old = await Server.start(config);
  const { thread_id } = await old.client.threads.create({ metadata: { note: TEXT, nothing: null } });
  const first = await old.turn(thread_id, "shell", "echo one > a");
  const paused = await old.thread();
  await old.client.runs.wait(paused, "ask", { input: {} });
  const frames = await old.frames(first);
  await old.end();
  const restored = new Server(config);
  cpSync(old.dataDir, restored.dataDir, { recursive: true, filter: (path) => path !== join(old.dataDir, "work") });
  await restored.start();
  const fault = await restored.arm("outcome.before-commit", "SIGKILL");
  const cutOff = await restored.submit(thread_id, "shell", "cat a; echo two > a");
  await fault.reached();
  await restored.process.exited;

  const url = await createDatabase();
  const move = (...flags: string[]) => tidemark(["move", ...restored.dataArgs, "--to-database", url, ...flags]);
  expect(await move()).toMatchObject({ code: 2, stderr: expect.stringContaining("Add --to-store") });
  expect(await move("--to-store", url)).toMatchObject({ code: 0, stdout: expect.stringMatching(/Copied \d+ rows/) });
  const moved = await Server.start(config, { args: ["--database-url", url, "--checkpoint-store", url] });
  expect((await moved.ended(cutOff)).reply).toBe("one\n");
  expect(await moved.file(first, "a")).toBe("one\n");
  expect(await moved.frames(first)).toEqual(frames);
  expect((await moved.client.threads.get(thread_id)).metadata).toMatchObject({ note: TEXT, nothing: null });
  expect(await moved.client.runs.wait(paused, "ask", { command: { resume: "yes" } })).toMatchObject({
    log: ["before", "yes"],
  });
  expect((await moved.turn(thread_id, "shell", "cat a")).reply).toBe("two\n");
  expect(await move("--to-store", url)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("Give an empty one"),
  });
});

test("checkpoints move to another store, first beside a running server and then for good", async () => {
  const { args, databaseUrl, storeFolder } = await sharedStorage();
  const { bucket, endpoint, credentials } = await createBucket();
  const store = `s3://${bucket}/moved?endpoint=${endpoint}`;
  const env = { AWS_ACCESS_KEY_ID: credentials.accessKeyId, AWS_SECRET_ACCESS_KEY: credentials.secretAccessKey };
  const move = (...flags: string[]) => tidemark(["move", ...args, "--to-store", store, ...flags], { env });
  const newArgs = ["--database-url", databaseUrl, "--checkpoint-store", store];

  const old = await Server.start(config, { args });
  const first = await old.turn(await old.thread(), "shell", "echo one > a");
  packFiles(storeFolder).forEach(scramble);
  expect(await move("--copy-only")).toMatchObject({ code: 1, stderr: expect.stringContaining("lost or damaged") });
  packFiles(storeFolder).forEach(scramble);
  expect((await move("--copy-only")).code).toBe(0);
  await expect(Server.start(config, { args: newArgs, env })).rejects.toThrow("exited with 2");
  await old.turn(first.thread_id, "shell", "echo two > b");
  await old.end();

  expect((await move()).stdout).toMatch(/Copied [1-9]\d* objects? .*, and [1-9]\d* were there already/);
  const moved = await Server.start(config, { args: newArgs, env });
  expect((await moved.turn(first.thread_id, "shell", "cat a b")).reply).toBe("one\ntwo\n");
  await expect(old.start()).rejects.toThrow("is not the one that this database uses");
});

test("a store that holds another database's checkpoints is not moved into", async () => {
  const [ours, theirs] = [await sharedStorage(), await sharedStorage()];
  await Promise.all([ours, theirs].map(async ({ args }) => (await Server.start(config, { args })).end()));
  const markers = readdirSync(join(theirs.storeFolder, "markers"));
  const { code, stderr } = await tidemark(["move", ...ours.args, "--to-store", theirs.storeUrl]);
  expect([code, stderr]).toEqual([2, expect.stringContaining("another database's checkpoints")]);
  expect(readdirSync(join(theirs.storeFolder, "markers"))).toEqual(markers);
});

test("a dump restores a turn that retention has since removed, while deleteAfterSeconds keeps its objects", async () => {
  const keeping = {
    agents: { shell: { type: "command", sandbox: { retainCheckpoints: 1 } } },
    checkpoints: { deleteAfterSeconds: 3600 },
  };
  const { args, databaseUrl, storeUrl } = await sharedStorage();
  const old = await Server.start(keeping, { args });
  const first = await old.turn(await old.thread(), "shell", "echo one > a");
  const dump = join(temporaryFolder(), "backup");
  const run = (name: string, ...flags: string[]) =>
    execFileSync(commandPath("postgres", name), flags, { env: cleanEnvironment() });
  run("pg_dump", "--format=custom", "--file", dump, databaseUrl);
  await old.turn(first.thread_id, "shell", "echo two > a");
  await tidemark(["gc", "--url", old.url]);
  await old.end();

  const url = await createDatabase();
  run("pg_restore", "--no-owner", "--dbname", url, dump);
  const flags = ["--database-url", url, "--checkpoint-store", storeUrl];
  expect([(await tidemark(["adopt", ...flags])).code, (await tidemark(["verify", "--deep", ...flags])).code]).toEqual([
    0, 0,
  ]);
  const restored = await Server.start(keeping, { args: flags });
  expect((await restored.turn(first.thread_id, "shell", "cat a")).reply).toBe("one\n");
});
