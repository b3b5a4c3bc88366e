// The ledger, through a real server and both harnesses.
import { randomUUID } from "node:crypto";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { runEvals } from "../../src/app/evals.js";
import { caller, keyOf, keysFor } from "../auth/callers.js";
import { accessibilityProblems, launchBrowser, openPage } from "../console/browser.js";
import { APPROVE, interruptOf, reject } from "../support/approvals.js";
import { agentsFor, CLAUDE, CODEX_MODES, TestModel } from "../support/harnesses.js";
import { killServers, modelEnvironment, Server, say, sharedStorage, tidemark, writeConfig } from "../support/server.js";
import { until } from "../support/until.js";

const GRAPHS = fileURLToPath(new URL("./graphs.ts", import.meta.url));
const HARNESSES = [CLAUDE, CODEX_MODES[1]];
const usage = { inputTokens: 1000, outputTokens: 100 };
/** Each reply costs $0.002 at these prices. */
const PRICE = { input: 1, output: 10 };
const SLOW = { text: "Slowly. ".repeat(2000), chunkDelayMs: 20, usage };

const model = new TestModel();
let server: Server;
const as = (name: string) => caller(() => server, { "x-api-key": keyOf(name) });
const [alice, bob, carol, local] = ["alice", "bob", "carol", "local"].map(as);

beforeAll(async () => {
  const agents = agentsFor(HARNESSES, {
    coder: { durability: "sync" },
    brief: { maxTurns: 2, durability: "exit" },
    replies: { maxTurns: 2, requireApproval: true },
    dollars: { maxBudgetUsd: 0.004, requireApproval: true },
    tokens: { budget: { tokensPerRun: 2200 }, requireApproval: true },
  });
  const config = {
    agents: { ...agents, listed: { type: "codex" }, unpriced: { type: "claude", model: "our-deployment" } },
    graphs: { chat: `${GRAPHS}:chat`, recalling: `${GRAPHS}:recalling` },
    prices: { [CLAUDE.model]: PRICE, "gpt-5.5": CLAUDE.model },
    auth: { keys: keysFor({ alice: {}, bob: { groups: ["team"] }, carol: {} }) },
  };
  server = new Server(config, { env: { ...(await model.start()), TIDEMARK_API_KEY: keyOf("local") } });
  const plain = server.fetch.bind(server);
  server.fetch = (path, init) => plain(path, { headers: { "x-api-key": keyOf("local") }, ...init });
  await server.start();
});
afterAll(() => {
  killServers();
  return model.endpoint.close();
});

const runOf = ({ thread_id, run_id }) => local.ok(`GET /threads/${thread_id}/runs/${run_id}`);
const spentBy = async (agent: string) =>
  (await local.ok("GET /usage?group_by=agent")).find((row) => row.agent === agent);

describe.each(HARNESSES)("$type", ({ name, shell }) => {
  const step = (command = "true") => ({ ...shell(command), usage });

  test("a stopped run costs what its requests cost, and a rollback gives nothing back", async () => {
    model.replies(step(), step(), SLOW);
    const stopped = await server.submit(await server.thread(), `${name}.coder`, "Go");
    await server.saw(stopped, "Slowly");
    await server.client.runs.cancel(stopped.thread_id, stopped.run_id, true);
    const used = (await runOf(stopped)).usage;
    expect(used.estimated_tokens).toBeGreaterThanOrEqual(1000);
    expect(used.input_tokens + used.output_tokens - used.estimated_tokens).toBe(2200);
    expect(used.cost_usd).toBeCloseTo((used.input_tokens + used.output_tokens * 10) / 1e6, 9);

    model.replies(step("echo waiting; sleep 600"));
    const undone = await server.submit(await server.thread(), `${name}.coder`, "Go");
    await until(async () => (await runOf(undone)).usage.output_tokens === 100);
    await server.client.runs.cancel(undone.thread_id, undone.run_id, true, "rollback");
    await server.client.threads.delete(stopped.thread_id);
    expect((await spentBy(`${name}.coder`)).cost_usd).toBeCloseTo(used.cost_usd + 0.002, 9);
  });

  test.each([
    ["replies", "TurnLimitReached", APPROVE],
    // The gateway holds every harness to both of these.
    name === "claude" ? ["dollars", "CostLimitReached", reject()] : ["tokens", "TokenBudgetExceeded", APPROVE],
  ])("a turn's limit on %s holds across its approvals, and the next turn has its own", async (limit, error, last) => {
    const agent = `${name}.${limit}`;
    model.script = () => step("echo ran >> log");
    const { thread_id } = await server.turn(await server.thread(), agent, "Go");
    const decide = async (decision: object) => {
      const resume = { [(await interruptOf(server, thread_id)).id]: { decisions: [decision] } };
      return server.ended(await server.client.runs.create(thread_id, agent, { command: { resume } }));
    };
    expect(await decide(APPROVE)).toMatchObject({ status: "success", usage: { cost_usd: 0.002 } });
    const ended = await decide(last);
    expect(ended).toMatchObject({ error: { error }, usage: { cost_usd: 0 } });
    expect(await server.file(ended, "log", "&partial=true")).toBe("ran\n".repeat(last === APPROVE ? 2 : 1));
    model.script = () => "Done.";
    expect((await server.turn(thread_id, agent, "Go on")).reply).toBe("Done.");
  });
});

test("a Claude subagent's replies are charged, and do not count towards maxTurns", async () => {
  const delegate = { toolCalls: [{ name: "Agent", input: { description: "Help", prompt: "Assist" } }] };
  model.script = ({ prompt, step }) => {
    const steps = prompt === "Assist" ? [CLAUDE.shell("true"), CLAUDE.shell("true")] : [delegate];
    return { ...(steps[step] ?? { text: "Done." }), usage };
  };
  expect(await server.turn(await server.thread(), "claude.brief", "Go")).toMatchObject({
    status: "success",
    usage: { cost_usd: 0.01 },
  });
});

test("a server that is killed in mid-reply has stored that request too, and maxTurns holds across the attempts", async () => {
  const runs = [];
  for (const { name, shell } of HARNESSES) {
    model.replies({ ...shell("true"), usage }, SLOW);
    runs.push(await server.submit(await server.thread(), `${name}.brief`, "Go"));
    await until(async () => (await runOf(runs.at(-1))).usage.estimated_tokens && model.last.step === 1);
    await server.saw(runs.at(-1), "Slowly");
  }
  await server.end("SIGKILL");
  model.script = ({ model: id }) => ({ ...HARNESSES.find((each) => each.model === id).shell("true"), usage });
  await server.start();
  for (const run of runs) {
    const { attempt, error, usage: used } = await server.ended(run);
    expect([attempt, error.error]).toEqual([2, "TurnLimitReached"]);
    expect(used.input_tokens + used.output_tokens - used.estimated_tokens).toBe(2200);
    expect(used.cost_usd).toBeGreaterThanOrEqual(0.005);
  }
});

test("Codex's default model has a list price, and an unknown price makes each total that holds it unknown", async () => {
  model.replies({ text: "Done.", usage });
  const go = async (agent: string) => carol.turn(await carol.thread(), agent, { input: say("Go") });
  const [listed, unpriced] = await Promise.all([go("listed"), go("unpriced")]);
  const usageOf = async ({ thread_id, run_id }) => (await carol.ok(`GET /threads/${thread_id}/runs/${run_id}`)).usage;
  expect(await usageOf(listed)).toMatchObject({ cost_usd: 0.012 });
  expect(await usageOf(unpriced)).not.toHaveProperty("cost_usd");
  const total = { priced_cost_usd: 0.012, unpriced_tokens: 1100 };
  expect(await carol.ok("GET /usage")).toMatchObject([{ user: "carol", tokens: 2200, cost_usd: null, ...total }]);
  const { cost } = await local.ok("GET /operations?owner=carol");
  expect([cost.usage, cost.usage.cost_usd]).toMatchObject([total, undefined]);

  const env = { TIDEMARK_API_KEY: keyOf("carol") };
  const { stdout } = await tidemark(["usage", "--group-by", "model", "--url", server.url], { env });
  expect(stdout).toMatch(
    /gpt-6.3-astra +1,000 +0 +0 +100 +\$0.0120\nour-deployment .* unknown\n.* unknown, over \$0.0120\n/,
  );

  const browser = await launchBrowser();
  onTestFinished(() => browser.close());
  const { page } = await openPage(browser, server.url);
  await page.goto(server.url);
  await page.getByLabel(/key/i).fill(keyOf("carol"));
  await page.keyboard.press("Enter");
  await page.getByRole("link", { name: "Usage" }).click();
  await page.getByLabel("Grouping").selectOption("model");
  await page.getByText("our-deployment").waitFor();
  expect(await page.getByRole("heading", { level: 2 }).textContent()).toBe("2,200 tokens Unknown, over $0.0120");
  expect(await accessibilityProblems(page)).toEqual([]);
});

test("a graph's tokens count once, also when its node hides the reply, fails or writes the message itself", async () => {
  const used = async (asked: string) => (await server.turn(await server.thread(), "chat", asked)).usage;
  const tokens = { input_tokens: 600, cache_read_input_tokens: 400, output_tokens: 100 };
  for (const asked of ["shown", "hidden"]) expect(await used(asked)).toMatchObject({ ...tokens, cost_usd: 0.00228 });
  expect(await used("by hand")).toMatchObject({ ...tokens, unpriced_tokens: 1100 });
  expect(await used("nothing")).toEqual({});
  await local.ok("POST /runs/wait", { assistant_id: "chat", input: say("fail") });
  await local.ok("POST /runs/wait", { assistant_id: "chat", input: say("shown"), stream_mode: ["events"] });
  const thread = await server.thread();
  const start = { id: 1, method: "run.start", params: { assistant_id: "chat", input: say("shown") } };
  const { result } = await local.ok(`POST /threads/${thread}/commands`, start);
  await server.ended({ thread_id: thread, run_id: result.run_id });
  expect(await spentBy("chat")).toMatchObject({ tokens: 6600 });
});

test("a graph's reply is not charged again when a later run returns it", async () => {
  const thread = await server.thread();
  for (const asked of ["one", "two", "three"])
    expect((await server.turn(thread, "recalling", asked)).usage).toMatchObject({ output_tokens: 100 });
});

test("a run is charged to whoever started it, who sees only their own", async () => {
  const thread = await alice.thread();
  await alice.ok(`PUT /threads/${thread}/shares/team`, { access: "write" });
  await bob.turn(thread, "chat", { input: say("shown") });
  expect(await alice.ok("GET /usage")).toEqual([]);
  const bobs = { tokens: 1100, cost_usd: 0.00228 };
  expect(await bob.ok("GET /usage?group_by=team")).toMatchObject([{ team: null, ...bobs }]);
  expect(await local.ok("GET /usage?user=bob")).toMatchObject([{ user: "bob", ...bobs }]);
  expect(await alice.refusal("GET /usage?user=bob")).toMatch(/^403/);

  const [{ day }] = await bob.ok("GET /usage?group_by=day");
  expect(await bob.ok(`GET /usage?since=${day}`)).toMatchObject([bobs]);
  expect(await bob.ok(`GET /usage?until=${day}`)).toEqual([]);
  for (const query of ["group_by=hour", "since=yesterday", "since=2020-02-01&until=2020-01-01", "since=0000-01-01"])
    expect(await bob.refusal(`GET /usage?${query}`)).toMatch(/^422/);

  await alice.ok("POST /runs/crons", { assistant_id: "chat", input: say("shown"), schedule: "* * * * * *" });
  await until(async () => (await alice.ok("GET /usage")).length > 0);
});

test("an evaluation's judge is priced by the server, and a request that is reported again counts once", async () => {
  model.script = () => ({ text: '{"score": 1}', usage });
  const cases = [{ name: "judged", agent: "chat", input: "shown", expect: { judge: "It greets." } }];
  const report = await runEvals(
    { cases },
    { url: server.url, apiKey: keyOf("bob"), env: modelEnvironment(model.endpoint) },
  );
  expect(report).toMatchObject({ passed: true, usage: { costUsd: expect.closeTo(0.00428, 9) } });
  const again = { request_id: randomUUID(), model: CLAUDE.model, input_tokens: 1000, output_tokens: 100 };
  await bob.ok("POST /usage", again);
  await bob.ok("POST /usage", { ...again, output_tokens: 0 });
  expect(await spentBy("judge")).toMatchObject({ tokens: 2200, cost_usd: 0.004 });
});

test("a cost limit on a model with no price stops the server from starting", async () => {
  const agents = { coder: { type: "codex", model: "home-made", maxBudgetUsd: 1 } };
  const { dataDir } = new Server({});
  const { code, stderr } = await tidemark([
    "serve",
    "--config",
    writeConfig({ agents }),
    "--data-dir",
    dataDir,
    "--port",
    "0",
    ...(await sharedStorage()).args,
  ]);
  expect([code, stderr]).toEqual([2, expect.stringContaining("a price of home-made is not known")]);
});
