import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { deferred } from "../../src/platform/lifecycle/latch.js";
import { CLAUDE_PROVIDERS } from "../../src/sandbox/models/claude.js";
import { type Script, type ScriptedModel, startScriptedModel } from "../../src/testing/index.js";
import { type Clouds, startClouds } from "../support/clouds.js";
import { execCommand } from "../support/harnesses.js";
import { bash, killServers, Server, sharedStorage } from "../support/server.js";
import { until } from "../support/until.js";

const usage = { inputTokens: 900, outputTokens: 100 };

let server: Server;
let startReplica: () => Promise<Server>;
let model: ScriptedModel;
let clouds: Clouds;
let script: Exclude<Script, readonly unknown[]>;

beforeAll(async () => {
  model = await startScriptedModel((request) => script(request));
  clouds = await startClouds(model.url);
  const claude = (provider, setting = {}, options = {}) => ({
    type: "claude",
    ...options,
    model: { ...clouds.settings[provider], ...setting },
  });
  const agents = {
    ...Object.fromEntries(CLAUDE_PROVIDERS.map((provider) => [provider, claude(provider, { temperature: 0.2 })])),
    older: claude("bedrock", { id: "claude-haiku-4-5", temperature: 0.2 }),
    thrifty: claude("anthropic", {}, { budget: { tokensPerRun: 2500 }, durability: "sync" }),
    codex: { type: "codex", model: { baseUrl: model.url, apiKey: "made-up" }, budget: { tokensPerRun: 1500 } },
    daily: claude("anthropic", {}, { budget: { tokensPerDay: 1000 } }),
  };
  const storage = await sharedStorage();
  startReplica = () => Server.start({ agents, budget: { tokensPerOwnerPerDay: 10_000_000 } }, { args: storage.args });
  server = await startReplica();
});
afterAll(() => Promise.all([killServers(), clouds.close(), model.close()]));
beforeEach(() => {
  clouds.calls.length = 0;
  clouds.refuse = () => undefined;
  script = () => ({ text: "Done.", usage });
});

const turn = async (agent: string) => server.turn(await server.thread(), agent, "Go");

test.each(CLAUDE_PROVIDERS)(
  "Claude Code works on %s, waits out a rate limit, and sees no credential",
  async (provider) => {
    const look = bash("cat /proc/[0-9]*/environ | tr '\\0' '\\n' | sort -u; grep -rho 'made-up-secre[t]' /state ~");
    script = ({ step, toolResults }) => (step === 0 ? { ...look, usage } : { text: toolResults[0].content, usage });
    const limited = { status: 429, message: "Slow down.", headers: { "retry-after": "1" } };
    clouds.refuse = () => (clouds.calls.length === 1 ? limited : undefined);
    const run = await turn(provider);
    expect(run).toMatchObject({ status: "success", usage: { input_tokens: 1800, output_tokens: 200 } });
    expect(run.usage.cost_usd).toBeGreaterThan(0);
    expect(run.reply).toContain("CLAUDE_CONFIG_DIR");
    expect(JSON.stringify([run, server.process.output])).not.toMatch(/made-up-secret|AKIA/);

    const id = `${provider === "bedrock" ? "global.anthropic." : ""}claude-sonnet-5-5`;
    expect(clouds.calls.map((call) => [call.model, call.body.temperature])).toEqual(Array(3).fill([id, undefined]));
    expect(clouds.calls.every(({ path, body }) => body.stream || path.endsWith("-stream"))).toBe(true);
    expect(clouds.calls[1].at - clouds.calls[0].at).toBeGreaterThan(900);
    expect(server.process.output.stderr.split(`"${id} rejects temperature`)).toHaveLength(2);
  },
);

test("an older model keeps its temperature", async () => {
  expect(await turn("older")).toMatchObject({ reply: "Done." });
  expect(clouds.calls).toMatchObject([
    { model: "global.anthropic.claude-haiku-4-5-20251001-v1:0", body: { temperature: 0.2 } },
  ]);
});

test("a subagent of another family runs on the agent's model, and the agent's tools meet the gateway's rules", async () => {
  const post = (body: object) =>
    `fetch(process.argv[1], {method: "POST", body: ${JSON.stringify(JSON.stringify(body))}}).then((r) => r.text()).then(console.log);`;
  const posts = post({ model: "claude-opus-5" }) + post({ model: "claude-sonnet-5-5", mcp_servers: [{}] });
  const delegate = { name: "Agent", input: { description: "Help", prompt: "Assist", model: "haiku" } };
  const calls = [delegate, ...bash(`node -e '${posts}' $ANTHROPIC_BASE_URL/v1/messages`).toolCalls];
  script = ({ prompt, step, toolResults }) => {
    if (prompt === "Assist") return "Assisted.";
    return step === 0 ? { toolCalls: calls } : toolResults.map(({ content }) => content).join();
  };
  const { reply } = await turn("anthropic");
  for (const text of ["Assisted.", "gateway.allowModels", "gateway.allowMcp"]) expect(reply).toContain(text);
  expect(new Set(clouds.calls.map((call) => call.model))).toEqual(new Set(["claude-sonnet-5-5"]));
});

test("Codex is held to its budget too", async () => {
  script = () => ({ ...execCommand("true"), usage });
  expect(await turn("codex")).toMatchObject({
    error: { error: "TokenBudgetExceeded" },
    usage: { input_tokens: 1800, output_tokens: 200 },
  });
});

test("budgets hold across attempts and replicas, and outlive a deleted thread", async () => {
  const spent = await turn("daily");
  expect(spent.status).toBe("success");
  await server.client.threads.delete(spent.thread_id);

  // The replica stops after the run's first step, and another takes the run over.
  const handover = deferred<void>();
  script = async () => {
    handover.resolve();
    await until(async () => !(await server.fetch("/ok").catch(() => undefined))?.ok);
    return { ...bash("true"), usage };
  };
  const submitted = await server.submit(await server.thread(), "thrifty", "Go");
  await handover.promise;
  await server.end();
  script = () => ({ ...bash("true"), usage });
  server = await startReplica();
  expect(await server.ended(submitted)).toMatchObject({
    status: "error",
    attempt: 2,
    error: {
      error: "TokenBudgetExceeded",
      message: expect.stringContaining("3000 tokens, and budget.tokensPerRun is 2500"),
    },
  });
  expect((await turn("daily")).error.message).toContain(
    "agent daily has used 1000 tokens, and budget.tokensPerDay is 1000",
  );
  expect(clouds.calls).toHaveLength(4);
});
