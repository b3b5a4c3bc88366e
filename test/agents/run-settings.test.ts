// What a run or an assistant may set, and how changed instructions reach a conversation.
import { MessagesAnnotation, StateGraph } from "@langchain/langgraph";
import { RemoteGraph } from "@langchain/langgraph/remote";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { type ScriptedModel, startScriptedModel } from "../../src/testing/index.js";
import { APPROVE, interruptOf, send } from "../support/approvals.js";
import { type Clouds, startClouds } from "../support/clouds.js";
import { companyOf, PM } from "../support/company.js";
import { agentsFor, CLAUDE, CODEX_MODES, TestModel } from "../support/harnesses.js";
import { GRAPHS, killServers, Server, say, sharedStorage, tidemark } from "../support/server.js";

const OTHER = { claude: "claude-opus-5-5", codex: "gpt-5.4" };
const BOTH = [CLAUDE, CODEX_MODES[1]];
const model = new TestModel();
let server: Server;
let clouds: Clouds;
let behindClouds: ScriptedModel;
let args: string[];

beforeAll(async () => {
  const gateway = { allowModels: Object.values(OTHER) };
  const agents = agentsFor(BOTH, {
    tabs: { instructions: "Prefer tabs.", gateway },
    spaces: { instructions: "Prefer spaces." },
    careful: { requireApproval: true, gateway },
  });
  const env = await model.start();
  behindClouds = await startScriptedModel(() => "Done.");
  clouds = await startClouds(behindClouds.url);
  const bedrock = { type: "claude", model: clouds.settings.bedrock, gateway };
  ({ args } = await sharedStorage());
  server = await Server.start(
    { agents: { ...agents, bedrock, shell: { type: "command" } }, company: true },
    { args, env },
  );
});
afterAll(() => {
  killServers();
  return Promise.all([model.endpoint.close(), clouds.close(), behindClouds.close()]);
});

const given = (configurable: object) => ({ config: { configurable } });
const count = (text: string) => model.lastText.split(text).length - 1;
function systemPrompt() {
  const { system, input } = model.last.body;
  return JSON.stringify(
    system?.at(-1) ??
      input
        .slice(
          0,
          input.findIndex(({ role }) => role === "user"),
        )
        .map(({ content }) => content),
  );
}
async function refusal(path: string, json: object, method = "POST") {
  const response = await server.fetch(path, { json, method });
  return `${response.status} ${(await response.json()).message}`;
}

describe.each(BOTH)("$name", ({ name, type, model: own, shell }) => {
  test("is told once of changed instructions, also after a stop, and keeps its system prompt", async () => {
    model.replies();
    const thread = await server.thread();
    await server.turn(thread, `${name}.tabs`, "First");
    const opening = systemPrompt();
    expect([opening.includes("Prefer tabs."), count("instructions are now")]).toEqual([true, 0]);

    model.replies(shell("sleep 600"));
    const stopped = await server.submit(thread, `${name}.spaces`, "Second");
    await server.saw(stopped, "sleep 600");
    await server.client.runs.cancel(thread, stopped.run_id, true);
    model.replies();
    for (const prompt of ["Third", "Fourth"]) {
      await server.turn(thread, `${name}.spaces`, prompt);
      expect([systemPrompt(), count("instructions are now: Prefer spaces.")]).toEqual([opening, 1]);
    }
  });

  test("has the whole of its changed instructions after a compaction", async () => {
    model.replies();
    const thread = await server.thread();
    await server.turn(thread, `${name}.tabs`, "First");
    const instructions = `${"Mind the tide. ".repeat(2000)}Sign as Ada.`;
    const full = { ...shell("true"), usage: { inputTokens: 990_000, outputTokens: 1 } };
    const replies = [full, "<summary>The summary.</summary>", "Done."];
    model.script = () => replies.shift() ?? "Done.";
    await server.turn(thread, `${name}.spaces`, "Second", given({ instructions }));
    expect(model.lastText).toContain("The summary.");
    expect([count("Prefer spaces."), count("Sign as Ada.")]).not.toContain(0);
    await server.turn(thread, `${name}.spaces`, "Third", given({ instructions }));
    expect([count("Prefer spaces."), count("Sign as Ada.")]).not.toContain(0);
  });

  test("takes instructions and a model from an assistant, and over those from a run", async () => {
    model.replies();
    const context = { instructions: "Sign as Ada.", model: OTHER[type] };
    const { assistant_id } = await server.client.assistants.create({ graphId: `${name}.tabs`, context });
    const run = await server.turn(await server.thread(), assistant_id, "Go", given({ colour: "blue" }));
    expect([run.model, model.last.model]).toEqual([OTHER[type], OTHER[type]]);
    expect(systemPrompt()).toContain("Prefer tabs.\\n\\nSign as Ada.");
    await server.turn(run.thread_id, assistant_id, "Again", { context: { instructions: "Sign as Bo.", model: own } });
    expect([model.last.model, count("are now: Prefer tabs.\\n\\nSign as Bo.")]).toEqual([own, 1]);
  });

  test("goes on after an approval with the settings of its turn", async () => {
    model.replies(shell("true"));
    const settings = { instructions: "Sign as Ada.", model: OTHER[type] };
    const { assistant_id } = await server.client.assistants.create({ graphId: `${name}.careful`, ...given(settings) });
    const { thread_id } = await server.turn(await server.thread(), assistant_id, "Go");
    await server.client.assistants.update(assistant_id, given({ instructions: "Sign as Bo." }));
    const command = { resume: { [(await interruptOf(server, thread_id)).id]: { decisions: [APPROVE] } } };
    expect(await send(server, thread_id, assistant_id, { command, ...given({ model: own }) })).toMatch(
      /^422 InvalidSetting: model: an answer continues its turn/,
    );
    const run = await server.ended(await send(server, thread_id, assistant_id, { command }));
    expect([run.reply, model.last.model, count("Sign as Ada."), count("instructions are now")]).toEqual([
      "Done.",
      OTHER[type],
      1,
      0,
    ]);
  });

  test("stops at a run's recursion_limit, with its work kept", async () => {
    model.replies(shell("echo 1 > a"), shell("echo 2 > a"));
    const run = await server.turn(await server.thread(), `${name}.tabs`, "Go", { config: { recursion_limit: 1 } });
    expect(run.error).toMatchObject({ error: "TurnLimitReached", message: expect.stringContaining("recursion_limit") });
    expect(await server.file(run, "a", "&partial=true")).toBe("1\n");
  });
});

test("a graph that calls a coding agent does not lend it LangGraph's default step limit", async () => {
  model.replies(...Array(25).fill(CODEX_MODES[1].shell("true")));
  const coder = new RemoteGraph({ graphId: "codex-functions.tabs", url: server.url });
  const graph = new StateGraph(MessagesAnnotation).addNode({ coder }).addEdge("__start__", "coder").compile();
  const { messages } = await graph.invoke(say("Go"), { configurable: { thread_id: await server.thread() } });
  expect(messages.at(-1)?.text).toBe("Done.");
});

test.each([
  [
    "claude.tabs",
    given({ requireApproval: false }),
    "config.configurable.requireApproval: only instructions and model",
  ],
  ["claude.tabs", { context: { max_turns: 3 } }, "context.max_turns: only instructions and model"],
  ["claude.tabs", { config: { model: CLAUDE.model } }, "config.model: settings belong in config.configurable"],
  ["claude.tabs", given({ instructions: ["a"] }), "config.configurable.instructions: must be text"],
  ["claude.tabs", { ...given({ instructions: "a" }), context: { instructions: "b" } }, "context.instructions: differs"],
  ["claude.spaces", given({ model: OTHER.claude }), `model: must be a model that the agent allows: ${CLAUDE.model}.`],
  ["shell", given({ instructions: "a" }), "instructions: only the server's configuration can set up a command agent"],
])("%s refuses %j in a run, a cron and an assistant", async (agent, settings, message) => {
  const run = { assistant_id: agent, input: say("Go"), ...settings };
  const { assistant_id } = await server.client.assistants.create({ graphId: agent });
  const cron = await server.client.crons.create(agent, { schedule: "0 0 1 1 *", input: say("Go") });
  for (const answer of [
    await refusal("/runs", run),
    await refusal("/runs/crons", { ...run, schedule: "0 0 1 1 *" }),
    await refusal(`/runs/crons/${cron.cron_id}`, settings, "PATCH"),
    await refusal("/assistants", { graph_id: agent, ...settings }),
    await refusal(`/assistants/${assistant_id}`, settings, "PATCH"),
  ]) {
    expect([answer.slice(0, 3), answer]).toEqual(["422", expect.stringContaining(message)]);
  }
});

test("the command line gives both settings, and Bedrock, which records no system prompt, gets the same one", async () => {
  const { thread_id } = await server.turn(
    await server.thread(),
    "bedrock",
    "First",
    given({ instructions: "Sign as Ada." }),
  );
  const flags = ["--thread", thread_id, "--instructions", "Sign as Bo.", "--model", OTHER.claude, "--url", server.url];
  expect(await tidemark(["run", "bedrock", "Second", ...flags])).toMatchObject({ code: 0, stdout: "Done.\n" });
  const { model: used, body } = clouds.calls.at(-1);
  expect(used).toBe(`global.anthropic.${OTHER.claude}`);
  const signs = [body.system, body.messages].map((part) => JSON.stringify(part).match(/Sign as \w+/g));
  expect(signs).toEqual([["Sign as Ada"], ["Sign as Bo"]]);
});

test("a manager takes no settings and no repository", async () => {
  const run = { assistant_id: PM, input: say("Go") };
  expect(await refusal("/runs", { ...run, ...given({ model: OTHER.claude }) })).toMatch(/^422 .*model: .* a manager/);
  expect(await refusal("/runs", { ...run, metadata: { repository: { branch: "a" } } })).toMatch(/^422 .*no repository/);
});

test("an assistant that was stored with a setting which is now refused says so, until it is mended", async () => {
  const earlier = await Server.start({ graphs: { shell: `${GRAPHS}:ask` } }, { args: [...args, "--role", "api"] });
  const { assistant_id } = await earlier.client.assistants.create({ graphId: "shell", ...given({ tools: [] }) });
  await earlier.end();
  await companyOf(() => server).ok("POST", "/products", { id: "shop", executor: "shell" });
  const routine = { product_id: "shop", name: "r", executor: assistant_id, instructions: "true" };
  const message = /^422 config.configurable.tools: .*Remove it from the run or its assistant/;
  expect(await refusal("/runs", { assistant_id, input: say("true") })).toMatch(message);
  expect(await refusal("/company/routines", routine)).toMatch(message);
  await server.client.assistants.update(assistant_id, { config: {} });
  expect((await server.turn(await server.thread(), assistant_id, "echo mended")).reply).toBe("mended\n");
  expect(await refusal(`/assistants/${assistant_id}/latest`, { version: 1 })).toMatch(message);
});
