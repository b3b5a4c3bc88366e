import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { startScriptedModel } from "../../src/testing/index.js";
import { temporaryFolder } from "../support/folders.js";
import { bash, GRAPHS, launch, modelEnvironment, Server, tidemark } from "../support/server.js";
import { until } from "../support/until.js";

let server: Server;
let env: Record<string, string>;
beforeAll(async () => {
  const model = await startScriptedModel(({ step }) => (step === 0 ? bash("true") : "It ran."));
  const agents = { shell: { type: "command" }, careful: { type: "claude", requireApproval: true } };
  const config = { agents, graphs: { echo: `${GRAPHS}:echo` }, limits: { bodyBytes: 100_000 } };
  server = await Server.on("postgres", config, { env: modelEnvironment(model) });
  env = { TIDEMARK_URL: server.url };
  return () => model.close();
});

const ECHO = ["run", "echo", "Review this", "--json"];
const sent = ({ stdout }) => JSON.parse(stdout).values.messages[0].content;
/** In the script, `"$@"` is the command. */
const inShell = (script: string, args = ECHO, cwd?: string) =>
  tidemark(args, { env, cwd, wrapper: ["sh", "-c", script, "sh"] });

test("a pipe is sent after the prompt, and /dev/null adds nothing", async () => {
  expect(sent(await inShell(`printf 'a\\nb\\n' | "$@"`))).toBe("Review this\n\na\nb\n");
  const alone = await inShell(`"$@" < /dev/null`);
  expect([sent(alone), alone.stderr]).toEqual(["Review this", ""]);
});

test("a file is sent as text in any usual encoding, and one that cannot be sent is refused", async () => {
  const cwd = temporaryFolder();
  const send = (content: Buffer) => {
    writeFileSync(join(cwd, "in"), content);
    return inShell(`"$@" < in`, ECHO, cwd);
  };
  expect(sent(await send(Buffer.from("\uFEFFcafé", "utf16le")))).toBe("Review this\n\ncafé");
  const latin = await send(Buffer.from("café", "latin1"));
  expect([sent(latin), latin.stderr]).toEqual(["Review this\n\ncaf\uFFFD", expect.stringContaining("not UTF-8")]);
  const refused = (text: string) => ({ code: 2, stdout: "", stderr: expect.stringContaining(text) });
  expect(await send(Buffer.from("PK\x03\x04\0\0"))).toMatchObject(refused("is binary"));
  expect(await send(Buffer.alloc(20_000_000, "a"))).toMatchObject(refused("bodyBytes"));
});

test("a loop keeps its lines", async () => {
  const loop = (flag: string) => `while read line; do "$@" "$line" ${flag}; done`;
  for (const script of [
    `printf 'echo 1\\necho 2\\n' > f; ${loop("")} < f`,
    `printf 'echo 1\\necho 2\\n' | ${loop("--no-stdin")}`,
  ])
    expect((await inShell(script, ["run", "shell"])).stdout).toBe("1\n2\n");
});

test.concurrent("a slow producer is waited for", async () => {
  const { child, output, exited } = launch({ args: [...ECHO, "--stdin"], env });
  await until(() => output.stderr.includes("Waiting for standard input"));
  child.stdin.end("at last");
  expect(sent(await exited)).toBe("Review this\n\nat last");
});

test.concurrent("an input that stays open and empty does not hang", async () => {
  const ended = await launch({ args: ECHO, env }).exited;
  expect([ended.code, sent(ended)]).toEqual([0, "Review this"]);
  expect(ended.stderr).toContain("the prompt goes alone");
});

test.concurrent("input that begins too late fails the command", async () => {
  await server.fetch("/pauses/agents/shell", { method: "PUT", body: "{}" });
  const { child, output, exited } = launch({ args: ["run", "shell", "true"], env });
  await until(() => output.stderr.includes("the prompt goes alone"));
  child.stdin.write("late");
  await until(() => output.stderr.includes("the agent has not seen it"));
  await server.fetch("/pauses/agents/shell", { method: "DELETE" });
  expect(await exited).toMatchObject({ code: 1 });
});

test("a rewind takes the pipe too, and an answer leaves it unread", async () => {
  const { thread_id, checkpoint_id } = JSON.parse((await tidemark(ECHO, { env })).stdout);
  const again = await inShell(`echo more | "$@"`, ["threads", "rewind", thread_id, checkpoint_id, "Again", "--json"]);
  expect(JSON.parse(again.stdout).values.messages.at(-2).content).toBe("Again\n\nmore\n");
  const answer = await inShell(`echo rest | { "$@"; cat; }`, ["run", "echo", "--thread", thread_id, "--approve"]);
  expect(answer).toMatchObject({ stdout: "rest\n", stderr: expect.stringContaining("takes nothing from standard") });
});

test("an approval is asked at the terminal, and never answered by the pipe", async () => {
  const wrapper = ["sh", "-c", `exec script -qec "echo reject | $*" /dev/null`, "sh"];
  const { child, output, exited } = launch({ args: ["run", "careful", "Go"], env, wrapper });
  await until(() => output.stdout.includes("[a]pprove"));
  child.stdin.write("a\r");
  expect(await exited).toMatchObject({ code: 0, stdout: expect.stringContaining("It ran.") });
});
