// What every harness does alike: Claude Code, and Codex in each of its tool modes.
import { once } from "node:events";
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import pg from "pg";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { deferred } from "../../src/platform/lifecycle/latch.js";
import { agentsFor, HARNESSES, printed, TestModel } from "../support/harnesses.js";
import { PIXEL } from "../support/pixel.js";
import { descendants, isAlive } from "../support/processes.js";
import { sandboxHas } from "../support/sandboxes.js";
import { killServers, MODEL_KEY, Server, say } from "../support/server.js";
import { freePort } from "../support/service.js";
import { until } from "../support/until.js";

const model = new TestModel();
let server: Server;

beforeAll(async () => {
  const agents = agentsFor(HARNESSES, {
    coder: { instructions: "Prefer tabs." },
    keeper: { retainSteps: true, sandbox: { retainCheckpoints: 1 } },
    small: { sandbox: { maxBytes: 1000 } },
    patient: { model: { maxRetries: 2 } },
    wrongKey: { model: { apiKey: "another-made-up-key" } },
    unreachable: { model: { baseUrl: `http://127.0.0.1:${await freePort()}` } },
  });
  server = await Server.on("postgres", { agents }, { env: { ...(await model.start()), HOST_SECRET: "host-only" } });
});
afterAll(() => {
  killServers();
  return model.endpoint.close();
});

const kinds = async (thread: string) =>
  (await server.client.threads.getHistory(thread)).map(
    ({ metadata }) => metadata.kind + (metadata.files_removed ? " removed" : ""),
  );
const types = ({ messages }) => messages.map((message) => message.type).join();
const lastResult = (run) => printed(run.values.messages.at(-2).content);

describe.each(HARNESSES)("$name", ({ name, type, model: modelId, tool, shell }) => {
  const coder = `${name}.coder`;
  const turn = async (variant: string, prompt = "Go", options?: object) =>
    server.turn(await server.thread(), `${name}.${variant}`, prompt, options);

  test("streams reasoning, text and parallel calls, keeps them, and records each run's own usage", async () => {
    const usage = { inputTokens: 1000, outputTokens: 50 };
    const toolCalls = [...shell("echo fine").toolCalls, ...shell("echo bad; false").toolCalls];
    model.replies({ reasoning: "Two at once.", text: "Trying both.", toolCalls, usage }, { text: "Done.", usage });
    const run = await turn("coder");
    expect(run).toMatchObject({
      usage: { input_tokens: 2000, output_tokens: 100 },
      model: modelId,
      harness: { name: type, version: expect.stringMatching(/^\d+\.\d+\.\d+$/) },
    });
    const [, reply, ...rest] = run.values.messages;
    expect(reply).toMatchObject({
      content: "Trying both.",
      additional_kwargs: { reasoning_content: "Two at once." },
      tool_calls: [{ name: tool }, { name: tool }],
    });
    const [fine, bad] = reply.tool_calls.map((call) => rest.find((message) => message.tool_call_id === call.id));
    expect([fine.status, printed(fine.content)]).toEqual(["success", "fine"]);
    // A script that runs a failing command has itself succeeded.
    expect(bad).toMatchObject({ status: tool === "exec" ? "success" : "error", content: expect.stringMatching("bad") });

    const frames = await server.frames(run, ["messages-tuple", "tools"]);
    const chunks = frames.filter(({ event }) => event === "messages").map(({ data }) => data[0]);
    const texts = chunks.filter((chunk) => chunk.type === "ai" && chunk.content).map((chunk) => chunk.content);
    expect([texts.join(""), texts.length > 2]).toEqual(["Trying both.Done.", true]);
    const thoughts = chunks.flatMap((chunk) => chunk.additional_kwargs?.reasoning_content || []);
    expect([thoughts.join(""), thoughts.length > 1]).toEqual(["Two at once.", true]);
    const pieces = chunks.flatMap((chunk) => chunk.tool_call_chunks ?? []).map(({ args }) => args);
    expect(pieces.join("")).toBe(reply.tool_calls.map(({ args }) => JSON.stringify(args)).join(""));
    const events = frames.filter(({ event }) => event === "tools").map(({ data }) => `${data.event} ${data.name}`);
    expect(events.filter((event) => event === `on_tool_start ${tool}`)).toHaveLength(2);
    expect(events).toContain(`on_tool_end ${tool}`);
    const states = (await server.frames(run, ["values"])).filter(({ event }) => event === "values");
    expect(states.map(({ data }) => types(data))).toEqual(["human", "human,ai,tool,tool", "human,ai,tool,tool,ai"]);

    const again = await server.turn(run.thread_id, coder, "Again");
    expect(again.usage).toMatchObject({ input_tokens: 2000, output_tokens: 100 });
  });

  // What follows does not depend on how Codex offers its tools, so its default mode stands for both.
  if (tool === "exec_command") return;

  test("shows the model its instructions, attachments, the session state, and odd text as it is", async () => {
    const odd = "x\0y \ud800 \\u0000";
    model.replies("a\0b \\u0000");
    const thread = await server.thread();
    const content = [
      { type: "text", text: odd },
      { type: "image", data: PIXEL },
      { type: "file", filename: "notes.txt", data: btoa("attached") },
    ];
    await server.client.runs.wait(thread, coder, {
      input: { messages: [{ role: "user", content }], session_state: { user: "ada", plan: "free" } },
    });
    expect(model.lastText).toMatch(/"type":"(input_)?image"/);
    const [path] = /attachments\/\w+\/notes\.txt/.exec(model.lastText);
    const input = { ...say("/clear"), session_state: { plan: "paid" } };
    const run = await server.ended(await server.client.runs.create(thread, coder, { input }));
    expect(await server.file(run, path)).toBe("attached");
    expect(run.values.session_state).toEqual({ user: "ada", plan: "paid" });
    expect([run.values.messages[0].content[0].text, run.reply]).toEqual([odd, "a\0b \\u0000"]);
    expect([model.last.prompts[0], model.last.prompt]).toEqual([expect.stringContaining("x\0y"), "/clear"]);
    expect(model.lastText).toContain(JSON.stringify('{"user":"ada","plan":"paid"}').slice(1, -1));
    expect(model.lastText).toContain("Prefer tabs.");
  });

  test("forks a thread with its files and conversation, but never into another harness", async () => {
    model.replies(shell("echo 1 >> log"));
    const { thread_id } = await turn("coder", "First");
    const fork = (await server.client.threads.copy(thread_id)).thread_id;
    await server.turn(thread_id, coder, "Only in the original");
    const forked = await server.turn(fork, coder, "Only in the fork");
    expect(model.last.prompts).toEqual(["First", "Only in the fork"]);
    expect(await server.file(forked, "log")).toBe("1\n1\n");
    const other = HARNESSES.find((harness) => harness.type !== type);
    await expect(server.submit(fork, `${other.name}.coder`, "Go")).rejects.toThrow("AgentMismatch");
  });

  describe("fails the run with the cause", () => {
    test.each([
      [400, "Your prompt made no sense"],
      [500, "The cluster is on fire"],
      [529, "Overloaded"],
    ])("when the model answers %i", async (status, message) => {
      model.replies({ error: { status, message } });
      const run = await turn("coder");
      expect(run).toMatchObject({ status: "error", error: { error: "ModelError" } });
      expect(run.error.message).toMatch(new RegExp(`HTTP ${status}.*${message}`));
      if (status !== 400) return;
      model.replies();
      expect((await server.turn(run.thread_id, coder, "Again")).reply).toBe("Done.");
    });

    test("only once its retries are used up", async () => {
      const statuses = [429, 500];
      model.script = () => (statuses.length > 0 ? { error: { status: statuses.shift(), message: "Later" } } : "Done.");
      expect((await turn("patient")).reply).toBe("Done.");
    });

    test("when the key is wrong or the endpoint is down", async () => {
      expect((await turn("wrongKey")).error.message).toContain("HTTP 401");
      const down = /Cannot reach http:\/\/127.0.0.1:\d+: .*ECONNREFUSED/;
      expect((await turn("unreachable")).error.message).toMatch(down);
    });

    // The steps that meet the limit are the same code for every harness.
    const durability = type === "claude" ? "async" : "sync";
    test(`when the files are over the limit, with ${durability} durability`, async () => {
      model.replies(shell("echo fits > small"), shell("head -c 5000 /dev/urandom > large"));
      const run = await turn("small", "Go", { durability });
      expect(run.error.message).toContain("All that fits is stored, without /workspace/large");
      expect(await server.file(run, "small", "&partial=true")).toBe("fits\n");
    });
  });

  describe("steps", () => {
    test("are kept with their turn by retainSteps, each with its own files and messages", async () => {
      model.replies(shell("echo 1 > a"), shell("echo 2 > a"));
      const { thread_id } = await turn("keeper");
      expect(await kinds(thread_id)).toEqual(["turn", "step", "step"]);
      const { checkpoint, values } = (await server.client.threads.getHistory(thread_id))[2];
      const file = `/threads/${thread_id}/checkpoints/${checkpoint.checkpoint_id}/workspace/file?path=a`;
      expect([types(values), await (await server.fetch(file)).text()]).toEqual(["human,ai,tool", "1\n"]);
      model.replies(shell("echo 3 > a"));
      await server.turn(thread_id, `${name}.keeper`, "Again");
      expect(await kinds(thread_id)).toEqual(["turn", "step", "turn removed", "step removed", "step removed"]);
    });

    test("with sync durability commit while the model thinks, whose reply is counted and waits", async (context) => {
      const locker = new pg.Client(server.dataArgs[server.dataArgs.indexOf("--database-url") + 1]);
      await locker.connect();
      context.onTestFinished(() => locker.end());
      const thread = await server.thread();
      model.script = async ({ step }) => {
        if (step === 0) await locker.query("BEGIN; LOCK TABLE tidemark.checkpoints IN SHARE MODE");
        const usage = { inputTokens: 1000, outputTokens: 50 };
        return step < 2 ? { ...shell(`touch ${step}`), usage } : String(await kinds(thread));
      };
      const run = await server.submit(thread, coder, "Go", { durability: "sync" });
      await until(async () => (await server.client.runs.get(thread, run.run_id)).usage.output_tokens === 100);
      const waiting = "SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))";
      await until(async () => (await locker.query(waiting)).rowCount);
      expect([sandboxHas(server, "/workspace/0"), sandboxHas(server, "/workspace/1")]).toEqual([true, false]);
      await locker.query("COMMIT");
      expect(await server.ended(run)).toMatchObject({ attempt: 1, reply: expect.stringMatching(/^step/) });
      expect(await kinds(thread)).toEqual(["turn"]);
      expect((await server.client.threads.getState(thread)).parent_checkpoint).toBeNull();
    });

    test("with exit durability are not stored, but stay in the transcript of a turn stopped as the model hears of them", async () => {
      const thread = await server.thread();
      const asked = deferred<void>();
      model.script = async ({ step, signal }) => {
        if (step < 2) return shell("true");
        asked.resolve();
        await once(signal, "abort");
        return "Never sent.";
      };
      const { run_id } = await server.submit(thread, coder, "Go", { durability: "exit" });
      await asked.promise;
      const [stored] = await Promise.all([kinds(thread), server.client.runs.cancel(thread, run_id, true)]);
      expect(stored).not.toContain("step");
      model.replies();
      await server.turn(thread, coder, "Again");
      expect(model.lastText.match(/"type":"(tool_result|\w+_call_output)"/g)).toHaveLength(2);
    });

    test("of a failed turn leave the last one as the thread's state", async () => {
      model.replies(shell("echo 1 > a"), shell("echo 2 > a"), { error: { status: 400, message: "No more" } });
      const failed = await turn("coder", "First");
      expect(await kinds(failed.thread_id)).toEqual(["partial"]);
      expect([await server.file(failed, "a"), await server.file(failed, "a", "&partial=true")]).toEqual([409, "2\n"]);
      model.replies(shell("cat a"));
      expect(lastResult(await server.turn(failed.thread_id, coder, "Second"))).toBe("2");
      expect(model.last.prompts).toEqual(["First", "Second"]);
    });

    test.each([
      ["interrupt", "a\nb\nc", ["First", "Second", "Third"]],
      ["rollback", "a", ["First", "Third"]],
    ])("of a turn cancelled with %s", async (action, files, prompts) => {
      model.replies(shell("touch a"));
      const { thread_id } = await turn("coder", "First");
      model.replies(shell("touch b"), shell("touch c; sleep 600"));
      const run = await server.submit(thread_id, coder, "Second");
      await until(() => sandboxHas(server, "/workspace/c"));
      await server.client.runs.cancel(thread_id, run.run_id, true, action);
      model.replies(shell("ls"));
      expect(lastResult(await server.turn(thread_id, coder, "Third"))).toBe(files);
      expect(model.last.prompts).toEqual(prompts);
    });

    test("let a turn go on after its harness is killed", async () => {
      model.script = ({ step }) => {
        const told = model.lastText.includes("was cut off");
        return [shell("echo once >> log"), told ? "Recovered." : shell("kill -9 $PPID; sleep 600")][step];
      };
      const run = await turn("coder");
      expect(run).toMatchObject({ reply: "Recovered.", attempt: 2 });
      expect(await server.file(run, "log")).toBe("once\n");
    });
  });
});

test("each harness loses its server and its working copy mid-turn, and goes on from its last step", async () => {
  model.script = ({ model: asked, prompt, step, body }) => {
    const { shell } = HARNESSES.find((harness) => harness.model === asked);
    const told = JSON.stringify(body).includes("was cut off");
    if (prompt === "Queued") return "The queued run.";
    const second = shell(`echo second >> /workspace/log; ${told ? "" : "sleep 600"}`);
    return [shell("echo first >> log; env > env.txt"), second][step] ?? "Both steps are done.";
  };
  const threads = [];
  for (const { name } of HARNESSES) {
    const thread = await server.thread();
    const run = await server.submit(thread, `${name}.coder`, "Work", { durability: "sync" });
    const queued = await server.submit(thread, `${name}.coder`, "Queued");
    threads.push({ run, queued, following: server.frames(run, ["values"]) });
  }
  await Promise.all(threads.map(({ run }) => server.saw(run, "sleep 600")));
  const sandboxes = descendants(server.process.child.pid);
  await server.end("SIGKILL");
  await until(() => !sandboxes.some(isAlive));
  const work = join(server.dataDir, "work");
  const files = readdirSync(work, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  expect(files.filter((file) => file.name.endsWith(".jsonl")).length).toBeGreaterThanOrEqual(HARNESSES.length);
  expect(files.filter((file) => readFileSync(join(file.parentPath, file.name)).includes(MODEL_KEY))).toEqual([]);
  rmSync(work, { recursive: true });
  await server.start();

  for (const { run, queued, following } of threads) {
    expect(await server.ended(run)).toMatchObject({ status: "success", attempt: 2, reply: "Both steps are done." });
    expect(await server.file(run, "log")).toBe("first\nsecond\n");
    expect(await server.file(run, "env.txt")).not.toMatch(new RegExp(`${MODEL_KEY}|host-only|AWS_`));
    expect(types((await server.ended(queued)).values)).toBe("human,ai,tool,ai,tool,ai,human,ai");
    const frames = await following;
    expect(frames).toEqual(await server.frames(run, ["values"]));
    expect(types(frames[frames.findIndex((frame) => frame.data.attempt === 2) + 1].data)).toBe("human,ai,tool");
  }
  const resumed = model.endpoint.requests.filter(({ prompt }) => prompt === "Queued");
  expect(resumed.map(({ prompts }) => prompts)).toEqual(HARNESSES.map(() => ["Work", "Queued"]));
  for (const { body } of resumed) expect(JSON.stringify(body)).toContain("Both steps are done.");
});
