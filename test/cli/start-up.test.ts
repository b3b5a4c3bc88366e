import { cpSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createServer, FileCheckpointStore, Workspace } from "../../src/index.js";
import { temporaryFolder } from "../support/folders.js";
import { createBucket } from "../support/minio.js";
import { createDatabase, queryOnce } from "../support/postgres.js";
import { GRAPHS, Server, sharedStorage, tidemark, writeConfig } from "../support/server.js";
import { freePort } from "../support/service.js";

const shell = { agents: { shell: { type: "command" } } };

async function refusal(args: string[], { config = shell, env = {} }: { config?: object; env?: object } = {}) {
  const { code, stdout, stderr } = await tidemark(["serve", "--port", "0", "--config", writeConfig(config), ...args], {
    env,
  });
  expect([code, stdout]).toEqual([2, ""]);
  return stderr;
}

test("a second process on one data folder is refused, and gc goes through the first", async () => {
  const server = await Server.start(shell);
  expect(await refusal(["--data-dir", server.dataDir])).toContain(
    `already in use by process ${server.process.child.pid}`,
  );
  expect((await tidemark(["gc", "--data-dir", server.dataDir])).stdout).toContain("In use: 0 objects");
  expect((await server.turn(await server.thread(), "shell", "echo fine")).reply).toBe("fine\n");
  await server.end();
  expect((await tidemark(["verify", "--data-dir", server.dataDir])).stdout).toContain("all is well");

  const moved = join(temporaryFolder(), "moved");
  cpSync(server.dataDir, moved, { recursive: true });
  expect((await tidemark(["gc", "--data-dir", moved])).code).toBe(0);
});

test("several replicas can start at once on an empty database", async () => {
  const { args } = await sharedStorage(await createDatabase());
  const servers = await Promise.all([1, 2, 3, 4].map(() => Server.start(shell, { args })));
  expect((await servers[0].turn(await servers[3].thread(), "shell", "echo fine")).reply).toBe("fine\n");
  await Promise.all(servers.map((server) => server.end()));
});

test("PostgreSQL with the host's own store is refused for sandboxed agents, and fine for graphs", async () => {
  const args = ["--database-url", await createDatabase()];
  expect(await refusal(args)).toMatch(/Postgres store.*S3 store/);
  const server = await Server.start({ graphs: { echo: `${GRAPHS}:echo` } }, { args, env: { PATH: "" } });
  expect((await server.turn(await server.thread(), "echo", "hi")).reply).toBe("hi");
  await server.end();
});

test("a store is bound to its database, until it is adopted", async () => {
  const { args, databaseUrl, storeUrl, storeFolder } = await sharedStorage();
  const server = await Server.start(shell, { args });
  const run = await server.turn(await server.thread(), "shell", "echo kept > a");
  await server.end();
  const flags = (database: string, store = storeUrl) => ["--database-url", database, "--checkpoint-store", store];

  expect(await refusal(flags(databaseUrl, `file://${temporaryFolder()}`))).toContain(
    "is not the one that this database uses",
  );
  const unrelated = await createDatabase();
  expect((await tidemark(["adopt", ...flags(unrelated)])).stderr).toContain(
    "No Tidemark server has used this database",
  );
  expect(await refusal(flags(unrelated))).toContain("belongs to another database");
  expect(await tidemark(["adopt", ...flags(unrelated)])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("--force"),
  });
  const unmarked = temporaryFolder();
  cpSync(join(storeFolder, "packs"), join(unmarked, "packs"), { recursive: true });
  expect(await refusal(flags(unrelated, `file://${unmarked}`))).toContain(
    "holds checkpoints that this database does not know",
  );
  const library = new Workspace(temporaryFolder(), { store: new FileCheckpointStore({ directory: storeFolder }) });
  await expect(library.capture()).rejects.toThrow("server's checkpoint store");

  await queryOnce(
    await createDatabase(),
    `CREATE DATABASE ${new URL(databaseUrl).pathname.slice(1)}_copy TEMPLATE ${new URL(databaseUrl).pathname.slice(1)}`,
  );
  const copy = flags(`${databaseUrl}_copy`);
  expect(await refusal(copy)).toContain("another copy of this database");
  expect(await tidemark(["gc", ...copy])).toMatchObject({ code: 2 });
  expect(await tidemark(["adopt", ...copy])).toMatchObject({ code: 0 });
  const adopted = await Server.start(shell, { args: copy });
  expect(await adopted.file(run, "a")).toBe("kept\n");
  await adopted.end();
  expect(await refusal(args)).toContain("another copy of this database");
});

test("a missing bucket, an unreachable database and a missing sandbox are each named", async () => {
  const { endpoint, credentials } = await createBucket();
  const env = { AWS_ACCESS_KEY_ID: credentials.accessKeyId, AWS_SECRET_ACCESS_KEY: credentials.secretAccessKey };
  const store = ["--checkpoint-store", `s3://no-such-bucket?endpoint=${endpoint}`];
  expect(await refusal(["--database-url", await createDatabase(), ...store], { env })).toContain("no-such-bucket");

  const message = await refusal([
    "--database-url",
    `postgres://user:hunter2@127.0.0.1:${await freePort()}/db`,
    ...store,
  ]);
  expect(message).toMatch(/Cannot connect to PostgreSQL at 127.0.0.1/);
  expect(message).not.toContain("hunter2");

  expect(await refusal((await sharedStorage()).args, { env: { PATH: "" } })).toContain("Install bubblewrap");
});

test("wrong flags and settings exit with 2", async () => {
  expect(await refusal(["--port", "http"])).toContain("whole number");
  expect(await refusal(["--role", "api"])).toContain("needs --database-url");
  expect(await refusal(["--host", "0.0.0.0"], { env: { TIDEMARK_ALLOW_UNAUTHENTICATED: "false" } })).toContain(
    "Set TIDEMARK_API_KEY",
  );
  expect(await refusal([], { config: {} })).toContain("no agents and no graphs");
  expect(await refusal([], { config: { agents: { a: { type: "claude", sandbx: {} } } } })).toContain(
    'agents.a.sandbx: unknown setting. Did you mean "sandbox"?',
  );
  const config = { graphs: { g: `${GRAPHS}:nothing` } };
  expect(await refusal(["--database-url", await createDatabase()], { config })).toContain("is not a LangGraph graph");
});

test("TIDEMARK_API_KEY is needed by everything but /ok, and flags can be variables", async () => {
  const { databaseUrl, storeUrl } = await sharedStorage();
  const key = { TIDEMARK_API_KEY: "made-up-server-key" };
  const server = await Server.start(shell, {
    env: { ...key, TIDEMARK_DATABASE_URL: databaseUrl, TIDEMARK_CHECKPOINT_STORE: storeUrl },
  });
  const status = async (path: string, headers = {}) => (await server.fetch(path, { headers })).status;
  expect([await status("/ok"), await status("/info"), await status("/info", { "x-api-key": "wrong" })]).toEqual([
    200, 401, 401,
  ]);
  expect(await status("/info", { authorization: `Bearer ${key.TIDEMARK_API_KEY}` })).toBe(200);
  const run = ["run", "shell", "echo in", "--url", server.url];
  expect(await tidemark(run)).toMatchObject({ code: 2, stderr: expect.stringContaining("TIDEMARK_API_KEY") });
  expect(await tidemark(run, { env: key })).toMatchObject({ code: 0, stdout: "in\n" });
  expect(await queryOnce(databaseUrl, "SELECT status FROM tidemark.runs")).toEqual([{ status: "success" }]);
  await server.end();
});

test("createServer releases everything when it fails and when it closes", async () => {
  const { databaseUrl, storeFolder } = await sharedStorage();
  const checkpointStore = new FileCheckpointStore({ directory: storeFolder });
  const start = (dataDir: string, port = 0) =>
    createServer(shell, { dataDir, port, databaseUrl, checkpointStore, log: "silent" });
  const [one, two] = [temporaryFolder(), temporaryFolder()];
  const first = await start(one);
  const port = Number(new URL(first.url).port);
  await expect(start(two, port)).rejects.toThrow("the port is in use");
  await first.close();
  const second = await start(two, port);
  expect(await (await fetch(`${second.url}/ok`)).json()).toEqual({ ok: true });
  await second.close();
});
