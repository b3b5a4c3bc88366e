import { execFileSync } from "node:child_process";
import { readdirSync, renameSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { type ScriptedModel, startScriptedModel } from "../../src/testing/index.js";
import { temporaryFolder } from "../support/folders.js";
import { createBucket } from "../support/minio.js";
import { createMigratedDatabase } from "../support/postgres.js";
import { bash, modelEnvironment, Server, tidemark } from "../support/server.js";
import { packFiles, scramble } from "../support/stored-objects.js";

type Ended = Awaited<ReturnType<Server["turn"]>>;

const config = {
  agents: { shell: { type: "command" }, coder: { type: "claude" } },
  checkpoints: { retrySeconds: 0.2 },
};

async function restartCold(server: Server) {
  await server.end();
  rmSync(join(server.dataDir, "work"), { recursive: true });
  await server.start();
}

describe("with no working copy", () => {
  const DAMAGE = { missing: rmSync, "wrong size": (file) => truncateSync(file, 10), "wrong content": scramble };
  /** For each fault, a thread of two turns, and the objects that only the second needs. */
  const threads = new Map<string, { good: Ended; bad: Ended; files: string[] }>();
  let model: ScriptedModel;
  let server: Server;
  beforeAll(async () => {
    model = await startScriptedModel(({ prompt, step }) => (step === 0 ? bash(prompt) : "Done."));
    server = await Server.on("postgres", config, { env: modelEnvironment(model) });
    for (const fault of Object.keys(DAMAGE)) {
      const good = await server.turn(await server.thread(), "coder", "echo one > a", { durability: "exit" });
      const before = packFiles(server.storeFolder);
      const bad = await server.turn(good.thread_id, "coder", `echo ${fault} > b`, { durability: "exit" });
      threads.set(fault, { good, bad, files: packFiles(server.storeFolder).filter((file) => !before.includes(file)) });
    }
    await restartCold(server);
    return () => Promise.all([server.end(), model.close()]);
  });

  test.each(Object.entries(DAMAGE))(
    "an object that is %s fails the turn before the model starts, and the thread can rewind",
    async (fault, damage) => {
      const { good, bad, files } = threads.get(fault);
      const thread = good.thread_id;
      for (const file of files) damage(file);
      onTestFinished(() => server.client.threads.delete(thread));

      expect(await server.file(bad, "b")).toBe(503);
      expect((await server.workspace(bad, "/archive")).status).toBe(503);
      expect((await tidemark(["verify", ...server.dataArgs])).code).toBe(fault === "wrong content" ? 0 : 1);
      const { code, stdout } = await tidemark(["verify", "--deep", ...server.dataArgs]);
      expect([code, stdout.includes(good.run_id)]).toEqual([1, false]);
      expect(stdout).toContain(`${fault}\n  thread ${thread}, run ${bad.run_id}`);

      const requests = model.requests.length;
      const { error } = await server.turn(thread, "coder", "ls");
      expect(error.error).toBe("CheckpointDamaged");
      expect(error.message).toContain(`The newest intact checkpoint is ${good.checkpoint_id}`);
      expect(model.requests).toHaveLength(requests);

      const rewound = await server.turn(thread, "coder", "ls", { checkpointId: good.checkpoint_id });
      expect(rewound.values.messages.at(-2).content).toBe("a");
    },
  );
});

describe("a store that cannot be written", () => {
  test("fails the run, and loses nothing", async () => {
    const server = await Server.on("postgres", config);
    const first = await server.turn(await server.thread(), "shell", "echo one > a");
    await server.turn(first.thread_id, "shell", "true");
    const other = await server.thread();
    renameSync(server.storeFolder, `${server.storeFolder}.away`);
    writeFileSync(server.storeFolder, "");
    expect((await server.turn(other, "shell", "echo x > b")).error.error).toBe("CheckpointStoreUnavailable");
    expect((await server.turn(first.thread_id, "shell", "echo two > a")).status).toBe("error");
    rmSync(server.storeFolder);
    renameSync(`${server.storeFolder}.away`, server.storeFolder);
    expect((await server.turn(first.thread_id, "shell", "cat a")).reply).toBe("one\n");
    await server.end();
  });

  test("because its disk is full fails the run, and loses nothing", async () => {
    const disk = temporaryFolder();
    // A small disk of the server's own, in a private mount namespace.
    const wrapper = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=1m tmpfs "$0" && exec "$@"', disk];
    const args = ["--database-url", await createMigratedDatabase(), "--checkpoint-store", `file://${disk}`];
    const server = await Server.start(config, { args, wrapper });
    const { thread_id } = await server.turn(await server.thread(), "shell", "echo one > a");
    const { error } = await server.turn(thread_id, "shell", "echo two > a; head -c 3000000 /dev/urandom > b");
    expect(error).toMatchObject({
      error: "CheckpointStoreUnavailable",
      message: expect.stringMatching(/full|no space/i),
    });
    expect((await server.turn(thread_id, "shell", "cat *")).reply).toBe("one\n");
    await server.end("SIGKILL");
  });
});

test("capturing the same bytes again mends a damaged object", async () => {
  const server = await Server.on("postgres", config);
  const script = "seq 1 900000 | gzip -1 > data; touch -d 2020-01-01 data .";
  const first = await server.turn(await server.thread(), "shell", script);
  await restartCold(server);
  packFiles(server.storeFolder).forEach(scramble);
  expect((await tidemark(["verify", "--deep", "--url", server.url])).code).toBe(1);
  await server.turn(await server.thread(), "shell", script);
  expect((await server.workspace(first, "/file?path=data")).status).toBe(200);
  await server.end();
});

test.each(["postgres", "s3"])("a thread restores from the %s store, through the download cache", async (kind) => {
  const databaseUrl = await createMigratedDatabase();
  const { bucket, endpoint, credentials } = await createBucket();
  const store = kind === "s3" ? `s3://${bucket}/prefix?endpoint=${endpoint}` : databaseUrl;
  const env = { AWS_ACCESS_KEY_ID: credentials.accessKeyId, AWS_SECRET_ACCESS_KEY: credentials.secretAccessKey };
  const args = ["--database-url", databaseUrl, "--checkpoint-store", store];
  const server = await Server.start({ ...config, checkpoints: { cacheBytes: 100_000_000 } }, { args, env });
  const first = await server.turn(await server.thread(), "shell", "head -c 12000000 /dev/urandom > a; cksum < a");
  await restartCold(server);
  expect((await server.turn(first.thread_id, "shell", "cksum < a")).reply).toBe(first.reply);
  expect(readdirSync(join(server.dataDir, "work/downloads")).length).toBeGreaterThan(0);
  const file = Buffer.from(await (await server.workspace(first, "/file?path=a")).arrayBuffer());
  expect(execFileSync("cksum", { input: file }).toString()).toBe(first.reply);
  await server.client.threads.delete(first.thread_id);
  expect(JSON.parse((await tidemark(["gc", "--json", ...args], { env })).stdout)).toMatchObject({
    orphans: { objects: 0 },
  });
  await server.end();
});
