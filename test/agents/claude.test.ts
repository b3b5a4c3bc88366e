import { afterAll, beforeAll, expect, test } from "vitest";
import { type Script, type ScriptedModel, startScriptedModel } from "../../src/testing/index.js";
import { repositoryWith } from "../support/git.js";
import { bash, killServers, MODEL_KEY, modelEnvironment, Server } from "../support/server.js";

let server: Server;
let model: ScriptedModel;
let script: Exclude<Script, readonly unknown[]>;

beforeAll(async () => {
  model = await startScriptedModel((request) => script(request), { apiKey: MODEL_KEY });
  const coder = { type: "claude", model: { maxRetries: 0 } };
  const { url } = repositoryWith(`echo old > tracked; mkdir -p .claude/agents
    printf -- '---\\nname: apart\\ndescription: Works apart\\nisolation: worktree\\n---\\nHelp.' > .claude/agents/apart.md`);
  const agents = { coder, trusting: { ...coder, repository: { url }, trustRepository: true } };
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

  const { thread_id } = await server.client.threads.copy(run.thread_id);
  const { values } = await server.turn(thread_id, "coder", "Go");
  const [first, second] = values.messages.flatMap(({ tool_calls = [] }) => tool_calls);
  const made = { name: "Bash", args: { command: "echo below > sub.txt" }, result: { status: "success" } };
  expect(values.subagent_calls).toMatchObject([first, second].map(({ id }) => ({ ...made, parent_id: id })));
});

test("works only in the checkout's own folder, so the patch has every edit", async () => {
  const task = { description: "Delegate", prompt: "Subtask" };
  const steps = [
    { name: "EnterWorktree", input: {} },
    { name: "Agent", input: { ...task, subagent_type: "general-purpose", isolation: "worktree" } },
    { name: "Agent", input: { ...task, subagent_type: "apart" } },
  ].map((call) => ({ toolCalls: [call] }));
  script = ({ prompt, step }) => (prompt === "Go" ? steps : [bash("echo new >> tracked")])[step] ?? "Done.";
  const run = await turn("trusting");
  const results = run.values.messages.filter(({ type }) => type === "tool");
  expect(results.map(({ status }) => status)).toEqual(["error", "success", "error"]);
  expect(JSON.stringify(model.requests.at(-1).body)).toContain("There are no worktrees here.");
  const patch = await (await server.workspace(run, "/patch")).text();
  expect(patch.match(/^[+-].*/gm)).toEqual(["--- a/tracked", "+++ b/tracked", "+new"]);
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
