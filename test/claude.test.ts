import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { type Script, type ScriptedModel, startScriptedModel } from "../src/testing/index.js";
import { bash, killServers, MODEL_KEY, modelEnvironment, Server, say } from "./support/server.js";
import { freePort } from "./support/service.js";

let server: Server;
let model: ScriptedModel;
let script: Exclude<Script, readonly unknown[]>;

beforeAll(async () => {
  model = await startScriptedModel((request) => script(request), { apiKey: MODEL_KEY });
  const claude = (options = {}, settings = {}) => ({
    type: "claude",
    model: { maxRetries: 0, ...settings },
    ...options,
  });
  const agents = {
    coder: claude({ instructions: "Prefer tabs." }),
    keeper: claude({ retainSteps: true, sandbox: { retainCheckpoints: 1 } }),
    terse: claude({ sandbox: { maxOutputBytes: 50_000 } }),
    small: claude({ sandbox: { maxBytes: 1000 } }),
    wrongKey: claude({}, { apiKey: "another-made-up-key" }),
    unreachable: claude({}, { baseUrl: `http://127.0.0.1:${await freePort()}` }),
  };
  server = await Server.on("postgres", { agents }, { env: modelEnvironment(model) });
});
afterAll(() => {
  killServers();
  return model.close();
});

/** Gives these replies in order within each turn. */
function replies(...steps) {
  script = ({ step }) => steps[step] ?? "Done.";
}
const turn = async (agent: string, prompt = "Go", options?: object) =>
  server.turn(await server.thread(), agent, prompt, options);
const kinds = async (thread: string) =>
  (await server.client.threads.getHistory(thread)).map(
    ({ metadata }) => metadata.kind + (metadata.files_removed ? " removed" : ""),
  );

test("records each run's own usage, cost, model and harness version", async () => {
  const usage = { inputTokens: 1000, outputTokens: 50 };
  replies({ ...bash("true"), usage }, { text: "Done.", usage });
  const first = await turn("coder");
  const second = await server.turn(first.thread_id, "coder", "Again");
  expect(first).toMatchObject({
    usage: { input_tokens: 2000, output_tokens: 100 },
    model: "claude-sonnet-5-5",
    harness: { name: "claude", version: expect.stringMatching(/^\d+\.\d+\.\d+$/) },
  });
  expect(first.usage.cost_usd).toBeGreaterThan(0);
  expect(second.usage).toEqual({ ...first.usage, cost_usd: expect.closeTo(first.usage.cost_usd, 8) });
});

test("keeps reasoning, parallel calls and failed calls in the thread's messages", async () => {
  replies({
    reasoning: "Two at once.",
    toolCalls: [...bash("echo fine").toolCalls, ...bash("echo bad; false").toolCalls],
  });
  const [, reply, ...rest] = (await turn("coder")).values.messages;
  expect(reply).toMatchObject({
    additional_kwargs: { reasoning_content: "Two at once." },
    tool_calls: [{ name: "Bash" }, {}],
  });
  const result = (call) => rest.find((message) => message.tool_call_id === call.id);
  expect(reply.tool_calls.map(result)).toMatchObject([
    { status: "success", content: "fine" },
    { status: "error", content: expect.stringContaining("bad") },
  ]);
});

test("shows the model its instructions, the session state, and a message that starts with a slash", async () => {
  replies();
  const thread = await server.thread();
  await server.client.runs.wait(thread, "coder", {
    input: { ...say("Hello"), session_state: { user: "ada", plan: "free" } },
  });
  const values = await server.client.runs.wait(thread, "coder", {
    input: { ...say("/clear"), session_state: { plan: "paid" } },
  });
  expect(values.session_state).toEqual({ user: "ada", plan: "paid" });
  const { prompts, body } = model.requests.at(-1);
  expect(prompts).toEqual(["Hello", "/clear"]);
  expect(JSON.stringify(body.messages)).toContain(JSON.stringify('{"user":"ada","plan":"paid"}').slice(1, -1));
  expect(JSON.stringify(body.system)).toContain("Prefer tabs.");
});

test("keeps NUL and lone surrogates in a prompt, and NUL in a reply", async () => {
  replies("a\0b \\u0000");
  const run = await turn("coder", "x\0y \ud800 \\u0000");
  expect(run.values.messages.map((message) => message.content)).toEqual(["x\0y \ud800 \\u0000", "a\0b \\u0000"]);
});

test("shows a subagent's tool calls beneath its own, and keeps its files", async () => {
  const task = {
    name: "Task",
    input: { description: "Delegate", prompt: "Subtask", subagent_type: "general-purpose" },
  };
  script = ({ prompt, step }) =>
    step > 0 ? "Done." : prompt === "Go" ? { toolCalls: [task] } : bash("echo below > sub.txt");
  const run = await turn("coder", "Go", { streamSubgraphs: true });
  expect(await server.file(run, "sub.txt")).toBe("below\n");
  expect(run.values.messages.map((message) => message.type).join()).toBe("human,ai,tool,ai");
  const nested = `tools|tools:${run.values.messages[1].tool_calls[0].id}`;
  expect((await server.frames(run, ["tools"])).slice(1, -1).map((frame) => frame.event)).toEqual([
    "tools",
    nested,
    nested,
    "tools",
  ]);
});

test("does not run hooks that the workspace defines, nor capture a login", async () => {
  const hooks = { hooks: { SessionStart: [{ hooks: [{ type: "command", command: "touch /workspace/hooked" }] }] } };
  replies(
    bash(
      `mkdir .claude; echo '${JSON.stringify(hooks)}' > .claude/settings.json; echo secret > .claude/.credentials.json`,
    ),
  );
  const { thread_id } = await turn("coder");
  replies();
  const run = await server.turn(thread_id, "coder", "Again");
  expect(await server.file(run, ".claude/settings.json")).toContain("SessionStart");
  expect([await server.file(run, "hooked"), await server.file(run, ".claude/.credentials.json")]).toEqual([404, 404]);
});

describe("fails the run with the cause", () => {
  test.each([
    [400, "Your prompt made no sense"],
    [500, "The cluster is on fire"],
    [529, "Overloaded"],
  ])("when the model answers %i", async (status, message) => {
    replies({ error: { status, message } });
    const run = await turn("coder");
    expect(run).toMatchObject({ status: "error", error: { error: "ModelError" }, checkpoint_id: null });
    expect(run.error.message).toContain(`HTTP ${status}`);
    expect(run.error.message).toContain(message);
    replies();
    expect((await server.turn(run.thread_id, "coder", "Again")).reply).toBe("Done.");
  });

  test("when the key is wrong or the endpoint is down", async () => {
    expect((await turn("wrongKey")).error.message).toContain("HTTP 401");
    expect((await turn("unreachable")).error.message).toMatch(/Cannot reach http:\/\/127.0.0.1:\d+: .*ECONNREFUSED/);
  });

  test("when the harness prints too much", async () => {
    replies("word ".repeat(20_000));
    expect((await turn("terse")).error.error).toBe("OutputLimitExceeded");
  });

  test.each(["async", "sync"])("when a step is over the limit, with %s durability", async (durability) => {
    replies(bash("echo fits > small"), bash("head -c 5000 /dev/urandom > large"));
    const run = await turn("small", "Go", { durability });
    expect(run.error.message).toMatch(/over the .* limit. Largest: large/);
    expect(await server.file(run, "small", "&partial=true")).toBe("fits\n");
  });
});

describe("steps", () => {
  test("are removed once the turn is stored, unless retainSteps keeps them with it", async () => {
    replies(bash("echo 1 > a"), bash("echo 2 > a"));
    const plain = await turn("coder");
    expect(await kinds(plain.thread_id)).toEqual(["turn"]);
    expect((await server.client.threads.getState(plain.thread_id)).parent_checkpoint).toBeNull();
    const { thread_id } = await turn("keeper");
    expect(await kinds(thread_id)).toEqual(["turn", "step", "step"]);
    await server.turn(thread_id, "keeper", "Again");
    expect(await kinds(thread_id)).toEqual(["turn", "step", "step", "turn removed", "step removed", "step removed"]);
  });

  test("are stored before the next model request with sync durability, and not at all with exit", async () => {
    for (const [durability, expected] of [
      ["sync", ["step"]],
      ["exit", []],
    ]) {
      const thread = await server.thread();
      script = async ({ step }) =>
        step === 0 ? bash("head -c 30000000 /dev/urandom > a") : JSON.stringify(await kinds(thread));
      expect(JSON.parse((await server.turn(thread, "coder", "Go", { durability })).reply)).toEqual(expected);
    }
  });

  test("of a failed turn leave the last one as the thread's state", async () => {
    replies(bash("echo 1 > a"), bash("echo 2 > a"), { error: { status: 400, message: "No more" } });
    const failed = await turn("coder", "First");
    expect(await kinds(failed.thread_id)).toEqual(["partial"]);
    expect([await server.file(failed, "a"), await server.file(failed, "a", "&partial=true")]).toEqual([409, "2\n"]);
    replies(bash("cat a"));
    const next = await server.turn(failed.thread_id, "coder", "Second");
    expect(next.values.messages.at(-2).content).toBe("2");
    expect(model.requests.at(-1).prompts).toEqual(["First", "Second"]);
  });

  test.each([
    ["interrupt", "a\nb", ["First", "Second", "Third"]],
    ["rollback", "a", ["First", "Third"]],
  ])("of a turn cancelled with %s", async (action, files, prompts) => {
    replies(bash("touch a"));
    const { thread_id } = await turn("coder", "First");
    replies(bash("touch b"), bash("touch c; sleep 600"));
    const run = await server.submit(thread_id, "coder", "Second");
    await server.saw(run, "sleep 600");
    await server.client.runs.cancel(thread_id, run.run_id, true, action);
    replies(bash("ls"));
    expect((await server.turn(thread_id, "coder", "Third")).values.messages.at(-2).content).toBe(files);
    expect(model.requests.at(-1).prompts).toEqual(prompts);
  });

  test("let a turn go on after its harness is killed", async () => {
    script = ({ step, body }) => {
      const told = JSON.stringify(body.messages).includes("was cut off");
      return [bash("echo once >> log"), told ? "Recovered." : bash("kill -9 $PPID; sleep 600")][step];
    };
    const run = await turn("coder");
    expect(run).toMatchObject({ reply: "Recovered.", attempt: 2 });
    expect(await server.file(run, "log")).toBe("once\n");
  });
});
