// Large files, long output and a full context give a result or a tool error, and the next turn works.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import type { ScriptedReply } from "../../src/testing/index.js";
import { agentsFor, CLAUDE, CODEX_MODES, execCommand, HARNESSES, TestModel } from "../support/harnesses.js";
import { bash, killServers, MODEL_KEY, Server } from "../support/server.js";

const model = new TestModel();
let server: Server;

/** Passes on the scripted model's reply, and stops before the first piece that has an exclamation mark. */
const breaking = createServer(async (request, response) => {
  const headers = { "x-api-key": MODEL_KEY };
  const answer = await fetch(model.endpoint.url + request.url, { method: "POST", headers, body: await text(request) });
  const events = (await answer.text()).split(/(?<=\n\n)/);
  const end = events.findIndex((event) => event.includes("!"));
  response.writeHead(200, { "content-type": "text/event-stream" }).end(events.slice(0, end).join(""));
});

beforeAll(async () => {
  await once(breaking.listen(0, "127.0.0.1"), "listening");
  const agents = agentsFor(HARNESSES, {
    coder: {},
    terse: { sandbox: { maxOutputBytes: 10_000 } },
    broken: { model: { baseUrl: `http://127.0.0.1:${(breaking.address() as AddressInfo).port}` } },
    brief: { maxTurns: 3 },
  });
  server = await Server.on("postgres", { agents, worker: { maxAttempts: 1 } }, { env: await model.start() });
});
afterAll(() => {
  killServers();
  breaking.close();
  return model.endpoint.close();
});

const call = (name: string, ...inputs: (object | string)[]) => ({
  toolCalls: inputs.map((input) => ({ name, input })),
});
const read = (...names: string[]) => call("Read", ...names.map((name) => ({ file_path: `/workspace/${name}` })));
const pdf = (name: string, bytes: number) => `(echo %PDF-1.4; head -c ${bytes} /dev/zero) > ${name}`;
const CSV = `seq -f 'row%09g,${"a".repeat(86)}' 360000 > a.csv`;
/** 1,500 by 1,500 pixels of noise, which is 9 MB in a request. */
const IMAGE = `node -e '
  const { crc32, deflateSync } = require("zlib");
  const rows = require("crypto").randomBytes(4501 * 1500).map((byte, at) => (at % 4501 ? byte : 0));
  const number = (value) => Buffer.from(value.toString(16).padStart(8, "0"), "hex");
  const chunk = (type, data) => [number(data.length), Buffer.from(type), data, number(crc32(data, crc32(type)))];
  const header = Buffer.from("000005dc000005dc0802000000", "hex");
  const chunks = [chunk("IHDR", header), chunk("IDAT", deflateSync(rows, { level: 0 })), chunk("IEND", Buffer.alloc(0))];
  process.stdout.write(Buffer.concat([Buffer.from("89504e470d0a1a0a", "hex"), ...chunks.flat()]))' > a.png`;

/** Gives each request the next reply, a request for a summary included. A file's bytes are not counted as tokens. */
async function turn(agent: string, ...replies: ScriptedReply[]) {
  const usage = { inputTokens: 1000, outputTokens: 10 };
  model.script = () => {
    const reply = replies.shift() ?? "Done.";
    return typeof reply === "string" ? { text: reply, usage } : "error" in reply ? reply : { ...reply, usage };
  };
  const run = await server.turn(await server.thread(), agent, "Go");
  const results = run.values.messages?.filter(({ type }) => type === "tool");
  const notices = JSON.stringify(await server.frames(run, ["custom"]));
  const goesOn = async () => {
    const next = await server.turn(run.thread_id, agent, "Again", { config: { configurable: { cold: true } } });
    expect(next).toMatchObject({ status: "success", reply: "Done." });
  };
  return { ...run, results, notices, goesOn };
}

test.each(HARNESSES)("$name goes on past maxOutputBytes, and the thread has each text's two ends", async (harness) => {
  const long = `first ${"word ".repeat(4000)}last`;
  const run = await turn(`${harness.name}.terse`, harness.shell(`echo ${long} | tee f`, long), "Done.");
  expect(run).toMatchObject({ status: "success", reply: "Done." });
  expect(await server.file(run, "f")).toBe(`${long}\n`);
  const [, { content, tool_calls }, result] = run.values.messages;
  expect(content).toMatch(/^first .*\n\[\.\.\. 10010 bytes of output left out \.\.\.\]\n.*last$/);
  for (const kept of [JSON.stringify(tool_calls), result.content]) {
    expect(kept).toMatch(/first .*left out .* last/s);
    expect(kept.length).toBeLessThan(2500);
  }
  const frames = await server.frames(run, ["messages-tuple"]);
  const chunks = frames.filter(({ event, data }) => event === "messages" && data[0].id === run.values.messages[1].id);
  expect(chunks.map(({ data }) => data[0].content).join("")).toBe(content);
  expect(run.notices).toContain("raise sandbox.maxOutputBytes");
  await run.goesOn();
  expect(model.lastText).toContain("raise sandbox.maxOutputBytes");
});

test.each([
  { ...CLAUDE, folder: "projects" },
  { ...CODEX_MODES[0], folder: "sessions" },
])("$name begins a new transcript once the old one has outgrown its limit", async ({ name, shell, folder }) => {
  const run = await turn(`${name}.coder`, shell(`truncate -s 513M /state/${folder}/old.jsonl; echo zebra`));
  model.replies(shell(`ls /state/${folder}`));
  const next = await server.turn(run.thread_id, `${name}.coder`, "Again");
  expect(next.values.notices).toEqual([expect.stringContaining("went on from a shortened record")]);
  expect(model.lastText).toContain("zebra");
  expect(next.values.messages.at(-2).content).not.toContain("old.jsonl");
});

describe("Claude", () => {
  const coder = `${CLAUDE.name}.coder`;

  test("reads a PDF whose lines are longer than any window, and the step is stored", async () => {
    const run = await turn(coder, bash(`${pdf("a.pdf", 1000)}; ${pdf("b.pdf", 14e6)}`), read("a.pdf", "b.pdf"));
    expect(run).toMatchObject({ status: "success", reply: "Done." });
    expect(run.results.at(-1).content).toMatch(/b\.pdf.*\n\[document\]/);
    expect(run.notices).not.toContain("notice");
    await run.goesOn();
  });

  test("is told of files that are too large together, and goes on", async () => {
    const run = await turn(coder, bash(`${pdf("a.pdf", 13e6)}; cp a.pdf b.pdf`), read("a.pdf", "b.pdf"));
    expect(run).toMatchObject({ status: "success", reply: "Done." });
    expect(model.lastText).toContain("together too large for one request");
    expect(run.notices).toContain("too large for one request");
    await run.goesOn();
  });

  test("is still held to maxTurns after that", async () => {
    const error = { status: 413, message: "Too large." };
    const working = Array(6).fill(bash("true", "<summary>So far so good.</summary>"));
    const run = await turn(`${CLAUDE.name}.brief`, bash("true"), { error }, { error }, ...working);
    expect([run.error.error, run.notices]).toEqual(["TurnLimitReached", expect.stringContaining("too large")]);
    const { values } = await server.client.threads.getState(run.thread_id);
    expect(values.messages.filter(({ type }) => type === "ai")).toHaveLength(3);
  });

  test("edits one line and every line of a 36 MB file", async () => {
    const file_path = "/workspace/a.csv";
    const run = await turn(
      coder,
      bash(CSV),
      call("Read", { file_path, limit: 1 }),
      call("Edit", { file_path, old_string: "row000000001", new_string: "first" }),
      call("Edit", { file_path, old_string: "row", new_string: "r", replace_all: true }),
      bash("head -n 2 a.csv | cut -d, -f1"),
    );
    expect(run.results.at(-1).content).toBe("first\nr000000002");
  });

  test("has only its latest long outputs saved", async () => {
    const saved = "/state/projects/*/*/tool-results";
    const run = await turn(
      coder,
      bash("seq 100000"),
      bash(`cd ${saved}; truncate -s 256M old.txt; touch -d yesterday old.txt; seq 100000`),
      bash(`tail -qn 1 ${saved}/* | sort`),
    );
    expect(run.results.at(-1).content).toMatch(/^100000\n100000\nThis output was removed/);
    expect(run.notices).toContain("the oldest 1 were removed");
  });

  test("compacts when its prompt is too long", async () => {
    const error = { status: 400, message: "prompt is too long: 250000 tokens > 200000 maximum" };
    const run = await turn(coder, bash("true"), bash("true"), { error }, "<summary>So far so good.</summary>");
    expect(run).toMatchObject({ status: "success", reply: "Done." });
    expect(model.lastText).toContain("So far so good.");
  });
});

describe("Codex", () => {
  const overflow = { error: { status: 400, type: "context_length_exceeded", message: "The input is too long." } };

  // The other mode compacts in the tests below.
  test("compacts when its context overflows, also in the compaction", async () => {
    const run = await turn("codex-scripts.coder", execCommand("true"), overflow, overflow, "So far so good.");
    expect(run).toMatchObject({ status: "success", reply: "Done." });
    expect(run.values.messages.map(({ type }) => type).join()).toBe("human,ai,tool,ai");
    expect(run.notices).toContain("Codex summarises it");
    await run.goesOn();
    expect(model.lastText).toContain("So far so good.");
  });

  test("fails with the provider's words when a compaction does not help", async () => {
    const run = await turn("codex-functions.coder", execCommand("true"), overflow, "So far so good.", overflow);
    expect(run.error).toMatchObject({
      error: "ModelError",
      message: expect.stringContaining("The input is too long."),
    });
    await run.goesOn();
  });

  test("keeps what had come of a reply that broke off for good", async () => {
    model.script = () => "The first half, and then!";
    const run = await server.turn(await server.thread(), "codex-scripts.broken", "Go");
    expect(run.error.error).toBe("ModelError");
    const { values } = await server.client.threads.getState(run.thread_id);
    expect(values.messages.map(({ content }) => content)).toEqual(["Go", "The first half, and then"]);
  });

  test("compacts images that are too large together", async () => {
    const look = call("view_image", ...Array(4).fill({ path: "/workspace/a.png" }));
    const run = await turn("codex-functions.coder", execCommand(IMAGE), look, "So far so good.");
    expect(run).toMatchObject({ status: "success", reply: "Done." });
    await run.goesOn();
    expect(model.lastText).toContain("So far so good.");
  });

  test("deletes a 36 MB file with a patch", async () => {
    const patch = call("apply_patch", "*** Begin Patch\n*** Delete File: a.csv\n*** End Patch");
    const run = await turn("codex-functions.coder", execCommand(CSV), patch);
    expect([run.status, run.results.at(-1).content]).toEqual(["success", expect.stringContaining("D a.csv")]);
  });
});
