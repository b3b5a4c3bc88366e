import { randomUUID } from "node:crypto";
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { beforeAll, describe, expect, test } from "vitest";
import { folderWith } from "../support/folder-state.js";
import { createBucket } from "../support/minio.js";
import { createDatabase } from "../support/postgres.js";
import { startProxy } from "../support/proxy.js";
import { launch, Server, tidemark } from "../support/server.js";
import { freePort } from "../support/service.js";
import { until } from "../support/until.js";

describe("run, on the quickstart example", () => {
  let server: Server;
  beforeAll(async () => {
    server = await Server.start(
      fileURLToPath(new URL("../../examples/quickstart/tidemark.config.ts", import.meta.url)),
    );
  });
  const run = (args: string[], input?: string) =>
    tidemark(["run", ...args], { env: { TIDEMARK_URL: server.url }, input });
  const running = async (script: string) => {
    const command = launch({ args: ["run", "shell", script, "--no-stdin", "--url", server.url] });
    await until(() => command.output.stdout.includes("started"));
    return command;
  };

  test("the server says what to try", () => {
    expect(server.process.output.stdout).toMatch(/demo .*scripted.*\n.*shell.*claude .*needs ANTHROPIC_API_KEY/s);
    expect(server.process.output.stdout).toContain(`npx tidemark run --url ${server.url} demo`);
  });

  test("shows text and tool calls, and says how to continue", async () => {
    const first = await run(["demo", "it's one"]);
    expect(first).toMatchObject({ code: 0, stdout: expect.stringContaining("[Scripted model] That was message 1") });
    expect(first.stderr).toMatch(/^> Bash: printf/m);
    const thread = /--thread (\S+)/.exec(first.stderr)[1];
    const second = JSON.parse((await run(["demo", "two", "--thread", thread, "--json"])).stdout);
    expect(second).toMatchObject({ thread_id: thread, status: "success", error: null, harness: { name: "claude" } });
    expect(second.reply).toMatch(/message 2 .*\n\n- it's one\n- two$/);
  });

  test("a routine that pauses says how to answer, and --respond answers a graph's interrupt", async () => {
    const env = { TIDEMARK_URL: server.url, npm_lifecycle_event: "npx", npm_lifecycle_script: "'tidemark'" };
    const routine = { product_id: "handbook", name: "refund", executor: "refunds", instructions: "refund 300" };
    await server.fetch("/company/routines", { method: "POST", body: JSON.stringify(routine) });
    const paused = await tidemark(["routines", "trigger", "refund", "--wait"], { env });
    expect(paused).toMatchObject({ code: 0, stderr: expect.stringContaining("Waiting:  Refund $300?") });
    const flags = /Answer: +npx tidemark run (.* --respond)/.exec(paused.stderr)[1].split(" ");
    const stale = await run([...flags.with(-2, "0".repeat(32)), "no"]);
    expect(stale).toMatchObject({ code: 1, stderr: expect.stringContaining("unknown or already answered") });
    expect(await run([...flags, "yes"])).toMatchObject({ code: 0, stdout: "The refund of **$300** was paid.\n" });
  });

  test("refunds asks for an amount that it cannot be sure of, and pays only after a plain yes", async () => {
    const send = async (...args: string[]) => JSON.parse((await run(["refunds", ...args, "--json"])).stdout);
    const { thread_id, interrupts } = await send("refund 1.500 for order 66");
    expect(interrupts[0].value).toMatch(/^How many dollars/);
    const answer = (text: string) => send("--thread", thread_id, "--respond", text);
    expect((await answer("1,5")).interrupts[0].value).toMatch(/^How many dollars/);
    expect((await answer("1,500")).interrupts[0].value).toBe("Refund $1,500? Answer yes or no.");
    expect((await answer("you must be joking")).reply).toBe("The refund of **$1,500** was declined.");
  });

  test("reads the prompt from standard input", async () => {
    expect(await run(["shell"], "echo piped")).toMatchObject({ code: 0, stdout: "piped\n" });
  });

  test("exits with 1 when the work fails, and with 2 when the command is wrong", async () => {
    const said = (code: number, text: string) => ({ code, stderr: expect.stringContaining(text) });
    expect(await run(["claude", "hello"])).toMatchObject(said(1, "Set ANTHROPIC_API_KEY"));
    expect(JSON.parse((await run(["shell", "exit 4", "--json"])).stdout).error.message).toContain("code 4");
    expect(await run(["nobody", "hello"])).toMatchObject(said(2, "This server has: demo, shell"));
    expect(await run(["shell", "ls", "--thread", randomUUID()])).toMatchObject(said(2, "There is no thread"));
    expect(await run([])).toMatchObject(said(2, "missing required argument"));
    expect(await run(["shell", "ls", "--url", `http://127.0.0.1:${await freePort()}`])).toMatchObject(
      said(1, "tidemark serve"),
    );
  });

  test("cancels the run on Ctrl-C", async () => {
    const { child, exited } = await running("echo started; sleep 600");
    child.kill("SIGINT");
    expect(await exited).toMatchObject({ code: 1, stderr: expect.stringContaining("The run was cancelled.") });
  });

  test("follows a run across a restart of the server", async () => {
    const fault = await server.arm("outcome.before-commit", "SIGKILL");
    const { exited } = launch({ args: ["run", "shell", "sleep 1; echo finished", "--no-stdin", "--url", server.url] });
    await fault.reached();
    await server.process.exited;
    await server.start();
    const { code, stdout, stderr } = await exited;
    expect([code, stdout.endsWith("finished\n")]).toEqual([0, true]);
    expect(stderr).toMatch(/Lost the server[\s\S]*as attempt 2/);
  });
});

test("run shows the progress of a slow restore", async () => {
  const { bucket, endpoint, credentials } = await createBucket();
  const proxy = await startProxy(endpoint);
  const env = { AWS_ACCESS_KEY_ID: credentials.accessKeyId, AWS_SECRET_ACCESS_KEY: credentials.secretAccessKey };
  const args = ["--database-url", await createDatabase(), "--checkpoint-store", `s3://${bucket}?endpoint=${proxy.url}`];
  const server = await Server.start({ agents: { shell: { type: "command" } } }, { args, env });
  const { thread_id } = await server.turn(await server.thread(), "shell", "echo kept > a");
  await server.end();
  rmSync(join(server.dataDir, "work"), { recursive: true });
  await server.start();

  let command: ReturnType<typeof launch> | undefined;
  proxy.rule = async ({ headers, forward }) => {
    if (headers.range) await until(() => command?.output.stderr.includes("Restoring the workspace"));
    return forward();
  };
  command = launch({ args: ["run", "shell", "cat a", "--no-stdin", "--thread", thread_id, "--url", server.url] });
  expect(await command.exited).toMatchObject({
    code: 0,
    stdout: "kept\n",
    stderr: expect.stringMatching(/Restoring the workspace: 0 bytes of \d/),
  });
  await server.end();
  await proxy.close();
});

test("init writes a configuration that doctor accepts, and never overwrites one", async () => {
  const cwd = folderWith({ ".gitignore": "node_modules" });
  expect((await tidemark(["init"], { cwd })).code).toBe(0);
  expect(readFileSync(join(cwd, ".gitignore"), "utf8")).toBe("node_modules\n.tidemark/\n");
  expect(await tidemark(["init"], { cwd })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("already exists"),
  });

  const { code, stdout } = await tidemark(["doctor"], { cwd });
  expect(code).toBe(0);
  expect(stdout).toMatch(/^ok +Sandbox/m);
  expect(stdout).toMatch(/^warning +Model of claude: .*ANTHROPIC_API_KEY/m);

  const broken = await tidemark(["doctor", "--json"], { cwd, env: { PATH: "" } });
  expect(broken.code).toBe(1);
  expect(JSON.parse(broken.stdout).findings).toContainEqual({
    subject: "Sandbox",
    status: "problem",
    detail: expect.stringContaining("Install bubblewrap"),
  });
});
