// The procedures in docs/deployment.md for backing up, restoring and moving a server's data.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { cpSync, readdirSync, symlinkSync, utimesSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { afterEach, expect, onTestFinished, test } from "vitest";
import { commandPath } from "../../scripts/programs.mjs";
import { cleanEnvironment } from "../support/environment.js";
import { temporaryFolder } from "../support/folders.js";
import { createBucket } from "../support/minio.js";
import { PIXEL } from "../support/pixel.js";
import { createDatabase, queryOnce } from "../support/postgres.js";
import { startProxy } from "../support/proxy.js";
import { GRAPHS, killServers, launch, Server, say, sharedStorage, tidemark } from "../support/server.js";
import { packFiles, scramble } from "../support/stored-objects.js";
import { until } from "../support/until.js";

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
  const input = { messages: [{ role: "user", content: [{ type: "image", data: PIXEL }] }] };
  const { messages } = await old.client.runs.wait(await old.thread(), "shell", { input });
  const link = new URL(messages[0].content[0].url);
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
  const image = await moved.fetch(link.pathname + link.search);
  expect(Buffer.from(await image.arrayBuffer()).toString("base64")).toBe(PIXEL);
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

test("webhooks that are owed or were given up move with the database", async () => {
  const delivered = new Map<string | undefined, unknown>();
  let up = false;
  const receiver = createServer(async (request, response) => {
    const body = await json(request);
    if (up) delivered.set(request.url, body);
    // While it is down it never answers /owed, so that call is cut off by the server's stop.
    if (up || request.url !== "/owed") response.writeHead(up ? 200 : 500).end();
  });
  await once(receiver.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void receiver.close().closeAllConnections());
  const host = `127.0.0.1:${(receiver.address() as AddressInfo).port}`;
  const webhooks = { allow: [host], retrySeconds: [], timeoutSeconds: 300 };
  const settings = { graphs: { echo: `${GRAPHS}:echo` }, webhooks };
  const givenUp = async (server: Server) => (await server.fetch("/runs/webhooks")).json();

  const old = await Server.start(settings);
  for (const name of ["owed", "refused"]) {
    await old.client.runs.wait(await old.thread(), "echo", { input: say(name), webhook: `http://${host}/${name}` });
  }
  const refused = await until(async () => (await givenUp(old))[0]);
  await old.end();
  up = true;

  const url = await createDatabase();
  expect((await tidemark(["move", ...old.dataArgs, "--to-database", url, "--to-store", url])).code).toBe(0);
  const moved = await Server.start(settings, { args: ["--database-url", url, "--checkpoint-store", url] });
  expect(await givenUp(moved)).toEqual([refused]);
  await moved.fetch(`/runs/webhooks/${refused.run_id}/resend`, { method: "POST" });
  await until(() => delivered.size === 2);
  for (const content of ["owed", "refused"]) {
    const messages = expect.arrayContaining([expect.objectContaining({ content })]);
    expect(delivered.get(`/${content}`)).toMatchObject({ status: "success", values: { messages } });
  }
});

test("checkpoints move to another store, first beside a running server and then, after a crash, for good", async () => {
  const { args, databaseUrl, storeFolder } = await sharedStorage();
  const { bucket, endpoint, credentials } = await createBucket();
  const proxy = await startProxy(endpoint);
  onTestFinished(proxy.close);
  const store = `s3://${bucket}/moved?endpoint=${proxy.url}`;
  const env = { AWS_ACCESS_KEY_ID: credentials.accessKeyId, AWS_SECRET_ACCESS_KEY: credentials.secretAccessKey };
  const move = (...flags: string[]) => tidemark(["move", ...args, "--to-store", store, ...flags], { env });
  const newArgs = ["--database-url", databaseUrl, "--checkpoint-store", store];

  const old = await Server.start(config, { args });
  const first = await old.turn(await old.thread(), "shell", "echo one > a");
  packFiles(storeFolder).forEach(scramble);
  expect(await move("--copy-only")).toMatchObject({ code: 1, stderr: expect.stringContaining("lost or damaged") });
  packFiles(storeFolder).forEach(scramble);
  expect((await move("--copy-only")).code).toBe(0);
  await expect(Server.start(config, { args: newArgs, env })).rejects.toThrow("is not finished");
  expect(await move()).toMatchObject({ code: 2, stderr: expect.stringContaining("A server is running") });
  await old.turn(first.thread_id, "shell", "echo two > b");
  await old.end();

  // Killed at the worst moment: the old store has lost its marker, and the new one has not got it.
  const cutOff = launch({ args: ["move", ...args, "--to-store", store], env });
  proxy.rule = ({ method, url, forward }) =>
    method === "PUT" && url.includes("/markers/") ? void cutOff.child.kill("SIGKILL") : forward();
  expect((await cutOff.exited).code).toBe(null);
  proxy.rule = ({ forward }) => forward();
  await expect(old.start()).rejects.toThrow("is not the one that this database uses");
  for (const _ of ["to finish", "once too often"])
    expect((await move()).stdout).toMatch(/Copied 0 objects .*, and [1-9]\d* were there already/);
  const moved = await Server.start(config, { args: newArgs, env });
  expect((await moved.turn(first.thread_id, "shell", "cat a b")).reply).toBe("one\ntwo\n");
  const fromOld = await tidemark(["move", ...args, "--copy-only", "--to-store", `file://${temporaryFolder()}`]);
  expect(fromOld).toMatchObject({ code: 2, stderr: expect.stringContaining(`checkpoints are at s3://${bucket}`) });
});

test("a database keeps its store when it moves, and nothing moves into a store that is in use", async () => {
  const { storeFolder, storeUrl, databaseUrl, args } = await sharedStorage();
  const embedded = await Server.start(config, { args: ["--checkpoint-store", storeUrl] });
  const first = await embedded.turn(await embedded.thread(), "shell", "echo one > a");
  await embedded.end();
  const old = [...embedded.dataArgs, "--checkpoint-store", storeUrl];
  expect(await tidemark(["move", ...old, "--to-database", databaseUrl, "--to-store", storeUrl])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("Keep the store"),
  });

  const refusal = async (from: string[], folder: string, cause: string) =>
    expect(await tidemark(["move", ...from, "--to-store", `file://${folder}`])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(cause),
    });
  const link = join(temporaryFolder(), "link");
  symlinkSync(storeFolder, link);
  await refusal(args, link, "is the store in use");
  // The folder stands for a staging clone, which may take a copy of the store and must never take the store itself.
  const copy = temporaryFolder();
  expect((await tidemark(["move", ...old, "--to-store", `file://${copy}`])).code).toBe(0);
  const markers = readdirSync(join(copy, "markers"));
  await refusal(args, copy, "another database's checkpoints");
  expect(readdirSync(join(copy, "markers"))).toEqual(markers);

  const moved = await Server.start(config, { args });
  expect((await moved.turn(first.thread_id, "shell", "cat a")).reply).toBe("one\n");
});

test("with default settings a dump restores with its files, even from a store that has moved since", async () => {
  const keepingOne = { agents: { shell: { type: "command", sandbox: { retainCheckpoints: 1 } } } };
  const { args, databaseUrl, storeFolder } = await sharedStorage();
  const old = await Server.start(keepingOne, { args });
  const first = await old.turn(await old.thread(), "shell", "echo one > a");
  const deleted = await old.turn(await old.thread(), "shell", "echo deleted > a");
  const dump = join(temporaryFolder(), "backup");
  const run = (name: string, ...flags: string[]) =>
    execFileSync(commandPath("postgres", name), flags, { env: cleanEnvironment() });
  const gc = async (flags: string[]) => JSON.parse((await tidemark(["gc", "--json", ...flags])).stdout);
  const age = (folder: string, days: number) => {
    const then = new Date(Date.now() - days * 86_400_000);
    for (const file of packFiles(folder)) utimesSync(file, then, then);
  };
  run("pg_dump", "--format=custom", "--file", dump, databaseUrl);
  await old.turn(first.thread_id, "shell", "echo two > a");
  await old.client.threads.delete(deleted.thread_id);
  await gc(args);
  await old.end();
  await queryOnce(databaseUrl, "UPDATE tidemark.packs SET condemned_at = condemned_at - interval '6 days'");
  // One of those that wait has lost its row, and is an orphan.
  await queryOnce(
    databaseUrl,
    "DELETE FROM tidemark.packs WHERE pack_id = (SELECT max(pack_id) FROM tidemark.packs WHERE state = 'deleting')",
  );
  age(storeFolder, 6);
  expect(await gc(args)).toMatchObject({ deleted: { objects: 0 }, orphans: { objects: 0 } });

  const newFolder = temporaryFolder();
  expect((await tidemark(["move", ...args, "--to-store", `file://${newFolder}`])).code).toBe(0);
  const files = packFiles(newFolder);
  expect(files).toHaveLength(packFiles(storeFolder).length);
  const url = await createDatabase();
  run("pg_restore", "--no-owner", "--dbname", url, dump);
  const flags = ["--database-url", url, "--checkpoint-store", `file://${newFolder}`];
  age(newFolder, 30);
  expect((await tidemark(["adopt", ...flags])).stdout).toMatch(/After 604800 seconds .* need: [1-9]/);
  const { waiting, hold } = await gc(flags);
  expect([hold, packFiles(newFolder)]).toEqual([null, files]);
  await queryOnce(url, "UPDATE tidemark.installation SET adopted_at = adopted_at - interval '7 days'");
  expect((await gc(flags)).orphans).toEqual(waiting);

  const restored = await Server.start(keepingOne, { args: flags });
  expect((await restored.turn(first.thread_id, "shell", "cat a")).reply).toBe("one\n");
  expect(await restored.file(deleted, "a")).toBe("deleted\n");
});
