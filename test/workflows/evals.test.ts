import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { JSDOM } from "jsdom";
import { beforeAll, describe, expect, test } from "vitest";
import { runEvals, runRecoverySuite } from "../../src/index.js";
import { startScriptedModel } from "../../src/testing/index.js";
import { calls, obedient, PM } from "../support/company.js";
import { temporaryFolder } from "../support/folders.js";
import { repositoryWith } from "../support/git.js";
import { execCommand } from "../support/harnesses.js";
import {
  bash,
  GRAPHS,
  launch,
  MODEL_KEY,
  modelEnvironment,
  Server,
  sharedStorage,
  tidemark,
} from "../support/server.js";
import { until } from "../support/until.js";

const PNG = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==",
  "base64",
);

let server: Server;
let replica: Server;
let model: Awaited<ReturnType<typeof startScriptedModel>>;
let upstream: ReturnType<typeof repositoryWith>;

beforeAll(async () => {
  // As an agent it runs its prompt, and as a judge it says what its criteria say.
  model = await startScriptedModel((request) => {
    const { prompt, prompts, step, toolResults, path } = request;
    const [, criteria] = prompt.split("The criteria:\n");
    if (criteria) return criteria;
    if (prompt.startsWith("[")) return obedient(request);
    if (prompt.includes("await tools")) return step === 0 ? { toolCalls: [{ name: "exec", input: prompt }] } : "Done.";
    if (step === 0) return path.endsWith("/responses") ? execCommand(prompt) : bash(prompt);
    return `${toolResults[0].content} ${/tide-\w+/.exec(prompts[0])?.[0] ?? ""}`;
  });
  upstream = repositoryWith("echo old > code.txt");
  const config = {
    agents: {
      shell: { type: "command" },
      hoarder: { type: "command", sandbox: { retainCheckpoints: null } },
      repo: { type: "command", repository: { url: upstream.url } },
      scratch: { type: "command", sandbox: { exclude: ["cache"] } },
      claude: { type: "claude" },
      careful: { type: "claude", requireApproval: true },
      codex: { type: "codex", model: { id: "gpt-5.5", baseUrl: model.url, apiKey: MODEL_KEY }, requireApproval: true },
      scripts: { type: "codex", model: { baseUrl: model.url, apiKey: MODEL_KEY }, requireApproval: ["apply_patch"] },
    },
    company: { products: [{ id: "shop" }] },
    graphs: Object.fromEntries(["echo", "calls", "ask", "settings"].map((name) => [name, `${GRAPHS}:${name}`])),
  };
  const options = { args: (await sharedStorage()).args, env: modelEnvironment(model) };
  const apiOnly = { args: [...options.args, "--role", "api"] };
  [server, replica] = await Promise.all([Server.start(config, options), Server.start(config, apiOnly)]);
  return () => model.close();
});

const evaluate = (suite, options = {}) =>
  runEvals({ agent: "shell", ...suite }, { url: server.url, env: modelEnvironment(model), ...options });
const statuses = ({ cases }) => Object.fromEntries(cases.map(({ name, status }) => [name, status]));
const failures = ({ checks }) => checks.filter((check) => !check.passed);

function caseFile(suite: object | string, name = "cases.json") {
  const file = join(temporaryFolder(), name);
  writeFileSync(file, typeof suite === "string" ? suite : JSON.stringify(suite));
  return file;
}

test("every kind of check passes when it should, and fails when it should not", async () => {
  const coding = (upstreamCommit, good) => ({
    contains: good ? ["ok", "true"] : "absent",
    notContains: good ? "absent" : "ok",
    equals: good ? '{"ok":true}' : "ok",
    matches: good ? /"ok":\s*true/ : "^ok",
    jsonSchema: { type: "object", properties: { ok: { type: good ? "boolean" : "string" } } },
    values: { repository: { branch: good ? "trunk" : "main" } },
    files: good
      ? { "code.txt": "new", "repository/é b": true, gone: false, repository: true }
      : { "code.txt": "old", "repository/é b": false, gone: "text" },
    commit: good ? upstreamCommit.slice(0, 7) : "0000000",
    patch: good ? { contains: "+new", files: ["é b", "code.txt"] } : { contains: "+old", files: ["code.txt"] },
    command: { run: `cat code.txt; rm code.txt; exit ${good ? 0 : 3}`, contains: good ? "new" : "old" },
    judge: `{"score": ${good ? 0.7 : 0.69}, "reason": "as told"}`,
    scorer: async ({ readFile, patch }) => ({ pass: good && (await patch()).includes(await readFile("code.txt")) }),
  });
  const input = `echo new > code.txt; touch 'é b'; echo '{"ok":true}'`;
  const { cases, summary, passed } = await evaluate({
    cases: [
      { name: "good", agent: "repo", input, expect: coding(upstream.first, true) },
      { name: "bad", agent: "repo", input, expect: coding(upstream.first, false) },
      {
        name: "calls",
        agent: "calls",
        input: "",
        expect: { toolCalls: [{ name: "double", args: { n: 2 } }], notToolCalls: ["x"] },
      },
      {
        name: "wrong calls",
        agent: "calls",
        input: "",
        expect: { toolCalls: [{ name: "double", args: { n: 3 } }], notToolCalls: ["double"] },
      },
      { name: "error", agent: "echo", input: "throw", expect: { error: "the node broke" } },
      { name: "no error", agent: "echo", input: "fine", expect: { error: "the node broke" } },
      { name: "surprise", agent: "echo", input: "throw", expect: { notContains: "x" } },
      { name: "pause", agent: "ask", input: {}, expect: { interrupted: true } },
      { name: "no pause", agent: "echo", input: "fine", expect: { interrupted: true } },
      {
        name: "unanswerable",
        agent: "echo",
        input: "fine",
        expect: { files: { a: false }, judge: "No score.", scorer: () => 7 },
      },
    ],
  });
  expect(Object.fromEntries(cases.map((each) => [each.name, failures(each).map(({ check }) => check)]))).toEqual({
    good: [],
    bad: [
      "contains",
      "notContains",
      "equals",
      "matches",
      "jsonSchema",
      "values",
      "file code.txt contains",
      "file repository/é b",
      "file gone",
      "commit",
      "patch contains",
      "patch files",
      "command",
      "command output contains",
      "judge",
      "scorer",
    ],
    calls: [],
    "wrong calls": ["toolCalls", "notToolCalls"],
    error: [],
    "no error": ["error"],
    surprise: ["run"],
    pause: [],
    "no pause": ["interrupted"],
    unanswerable: ["file a", "judge", "scorer"],
  });
  expect({ summary, passed }).toEqual({ summary: { total: 10, passed: 4, failed: 6, skipped: 0 }, passed: false });
  expect(cases[1].checks).toContainEqual(expect.objectContaining({ check: "command", actual: "exit code 3\nnew" }));
  expect(cases[0].checks).toContainEqual(expect.objectContaining({ check: "judge", modelJudged: true, score: 0.7 }));
  expect(model.requests.some(({ prompt }) => prompt.includes("The criteria") && prompt.includes("+new"))).toBe(true);
  expect(await server.file({ thread_id: cases[0].threadId, run_id: cases[0].runIds[0] }, "repository/code.txt")).toBe(
    "new\n",
  );
});

test("a pause between nodes is no completed turn, and a subagent's call is a call", async () => {
  const paused = { agent: "calls", input: "", run: { interrupt_before: ["tools"] } };
  const delegation = calls([["Agent", { description: "d", prompt: "echo below", subagent_type: "general-purpose" }]]);
  const { cases } = await evaluate({
    cases: [
      { name: "paused", ...paused, expect: { interrupted: true } },
      { name: "unfinished", ...paused, expect: { toolCalls: ["double"] } },
      { name: "delegated", agent: "claude", input: delegation, expect: { notToolCalls: ["Bash"] } },
    ],
  });
  expect(cases.map((each) => failures(each).map(({ actual }) => actual))).toEqual([
    [],
    ["it is paused between two nodes"],
    ['Bash {"command":"echo below"}'],
  ]);
});

test("a manager and a Codex agent are evaluated as any other", async () => {
  const chat = { agent: PM, sessionId: "chat" };
  const proposal = { product_id: "shop", title: "Sell more" };
  const report = await evaluate({
    cases: [
      {
        name: "proposes",
        ...chat,
        input: calls([["propose_task", proposal]]),
        expect: { toolCalls: [{ name: "propose_task", args: proposal }], judge: '{"score": 1}' },
      },
      { name: "reads", ...chat, input: calls([["list_tasks"]]), expect: { notToolCalls: ["propose_task"] } },
      {
        name: "codes",
        agent: "codex",
        input: "echo hi > f",
        approvals: ["approve"],
        expect: { toolCalls: ["exec_command"], files: { f: "hi" }, patch: { files: ["f"] } },
      },
    ],
  });
  expect(statuses(report)).toEqual({ proposes: "passed", reads: "passed", codes: "passed" });
  for (const { usage } of report.cases) expect(usage.outputTokens).toBeGreaterThan(0);
});

test("a call inside a script is a call, and a rejected one is not", async () => {
  const script = (input, checks, rest = {}) => ({ agent: "scripts", input, expect: checks, ...rest });
  const rejected = (checks) => ({ agent: "careful", input: "true", approvals: "reject", expect: checks });
  const cases = {
    inside: script("true", { toolCalls: [{ name: "exec_command", args: { cmd: "true" } }], notToolCalls: ["Bash"] }),
    other: script("true", { notToolCalls: ["apply_patch", "mcp__memory__*"] }),
    unreached: script('if (1 > 2) await tools.exec_command({cmd: "true"})', { toolCalls: ["exec_command"] }),
    unreadable: script(
      'await tools["exec_" + "command"]({cmd: "true"})',
      { notToolCalls: ["exec_command"] },
      { approvals: "approve" },
    ),
    rejected: rejected({ toolCalls: ["Bash"], notToolCalls: ["Bash"], rejectedToolCalls: ["Bash"] }),
    misspelt: rejected({ notToolCalls: ["Bsh"] }),
    asks: { agent: "careful", sessionId: "s", input: "true", expect: { interrupted: true } },
    approved: {
      agent: "careful",
      sessionId: "s",
      run: { command: { resume: { decisions: [{ type: "approve" }] } } },
      expect: { notToolCalls: ["bash"] },
    },
  };
  const report = await evaluate({ cases: Object.entries(cases).map(([name, each]) => ({ name, ...each })) });
  const failed = (each) => [
    each.name,
    failures(each)
      .map(({ check, actual }) => `${check}: ${actual}`)
      .join() + (each.reason ?? ""),
  ];
  expect(Object.fromEntries(report.cases.map(failed))).toEqual({
    inside: expect.stringMatching(/^notToolCalls: exec .*exec_command/),
    other: "",
    unreached: expect.stringMatching(/^toolCalls: exec /),
    unreadable: expect.stringMatching(/^notToolCalls: a script that could call any tool/),
    rejected: 'toolCalls: no tool calls\nRejected: Bash {"command":"true"}',
    misspelt: expect.stringMatching(/has no tool Bsh.*"Bash"/),
    asks: "",
    approved: 'notToolCalls: Bash {"command":"true"}',
  });
});

test("a check that would hold whatever the agent did fails", async () => {
  const input = "mkfifo pipe; printf '\\377\\376k\\0e\\0y\\0' > wide; echo 42";
  const checks = {
    jsonSchema: { required: ["total"] },
    values: { session_state: {} },
    notToolCalls: ["Bash"],
    files: { pipe: false, wide: { notContains: "key" } },
    command: "test -f missing\ntrue",
  };
  const { cases } = await evaluate({ cases: [{ name: "n", input, sessionState: { a: 1 }, expect: checks }] });
  expect(failures(cases[0]).map(({ check }) => check)).toEqual([
    "jsonSchema",
    "values",
    "notToolCalls",
    "file pipe",
    "file wide notContains",
    "command",
  ]);
});

test("a patch waits its turn when the replica is making as many as it may", async () => {
  const scorer = async ({ patch }) => (await Promise.all(Array.from({ length: 12 }, patch))).length === 12;
  const { cases } = await evaluate({ cases: [{ name: "many", input: "echo a > a", expect: { scorer } }] });
  expect([cases[0].status, failures(cases[0])]).toEqual(["passed", []]);
});

describe("sessions", () => {
  const turn = (name, count, more = {}) => ({
    name,
    sessionId: "one",
    input: "echo x >> f; wc -l < f",
    expect: { equals: String(count) },
    ...more,
  });

  test("run in order on fresh threads, bring earlier turns along, and skip what follows a failure", async () => {
    const cases = [
      turn("a", 1),
      turn("alone", 1, { sessionId: undefined }),
      turn("b", 2, { tags: ["t"] }),
      turn("c", 9),
      turn("d", 4),
    ];
    expect(statuses(await evaluate({ cases }))).toEqual({
      a: "passed",
      b: "passed",
      c: "failed",
      d: "skipped",
      alone: "passed",
    });
    const selected = await evaluate({ cases }, { tags: ["t"] });
    expect(statuses(selected)).toEqual({ a: "passed", b: "passed" });
    const { threadId } = selected.cases[0];
    expect((await evaluate({ cases: [turn("more", 3)] }, { threadId })).passed).toBe(true);
    await expect(evaluate({ cases }, { threadId })).rejects.toThrow("One thread takes one session");
    await expect(evaluate({ cases: [turn("a", 1, { threadId: crypto.randomUUID() })] })).rejects.toThrow("no thread");
  });

  test("run side by side up to the limit, repeat, and get their hooks", async () => {
    const log = [];
    let [open, most, count] = [0, 0, 0];
    const flaky = {
      agent: "echo",
      input: "hi",
      expect: { scorer: () => ++count % 4 !== 0 },
      setup: async () => {
        most = Math.max(most, ++open);
        await until(() => most > 1);
      },
      teardown: ({ threadId }) => log.push(threadId) && open--,
    };
    const suite = { concurrency: 2, repeat: 4, setup: () => log.push("first"), teardown: () => log.push("last") };
    const report = await evaluate({ ...suite, cases: [{ name: "flaky", ...flaky }] });
    expect(report.cases[0]).toMatchObject({ status: "failed", passRate: 0.75 });
    expect([most, new Set(log).size, log[0], log.at(-1)]).toEqual([2, 6, "first", "last"]);
    expect((await evaluate({ ...suite, cases: [{ name: "flaky", ...flaky }] }, { minPassRate: 0.75 })).passed).toBe(
      true,
    );

    const broken = await evaluate({ setup: () => Promise.reject(new Error("no fixtures")), cases: [turn("a", 1)] });
    expect(broken).toMatchObject({ passed: false, errors: ["The setup failed: no fixtures"], summary: { skipped: 1 } });
  });

  test("are restored from the store at each turn when cold", async () => {
    const cases = [
      turn("write", 0, { input: "touch kept cache; echo 0" }),
      turn("list", 0, { input: "ls", expect: { equals: "kept" } }),
    ];
    const listing = async (cold) => (await evaluate({ agent: "scratch", cases }, { cold })).cases[1].reply;
    expect([await listing(false), await listing(true)]).toEqual(["cache\nkept\n", "kept\n"]);
  });

  test("a timeout cancels the run, and the teardown still runs", async () => {
    let tornDown = false;
    const slow = turn("slow", 1, { input: "sleep 600", timeoutSeconds: 3, teardown: () => (tornDown = true) });
    const [result] = (await evaluate({ cases: [slow] })).cases;
    expect([result.status, result.reason, tornDown]).toEqual(["failed", "It took longer than 3 s.", true]);
    expect((await server.client.runs.get(result.threadId, result.runIds[0])).status).toBe("interrupted");
  });
});

test("a case passes its arguments, attachments and scripted answers", async () => {
  const directory = temporaryFolder();
  writeFileSync(join(directory, "shot.png"), PNG);
  writeFileSync(join(directory, "data.csv"), "a,b\n");
  const attached = [
    { type: "text", text: "cat attachments/*/data.csv" },
    { type: "image", path: "shot.png" },
    { type: "file", path: "./data.csv" },
  ];
  const edit = { tool: "Bash", type: "edit", editedAction: { name: "Bash", args: { command: "touch edited" } } };
  const report = await evaluate(
    {
      cases: [
        {
          name: "arguments",
          input: [{ content: attached }],
          user: "u1",
          metadata: { k: 1 },
          sessionState: { s: 2 },
          run: { durability: "sync" },
          expect: { contains: "a,b", values: { session_state: { s: 2 } }, command: "test -s attachments/*/shot.png" },
        },
        {
          name: "settings",
          agent: "settings",
          input: {},
          config: { configurable: { tone: "dry" } },
          context: { c: 3 },
          expect: { values: { seen: { tone: "dry", context: { c: 3 } } }, contains: '"tone":"dry"' },
        },
        { name: "resume", agent: "ask", input: {}, resume: ["yes"], expect: { values: { log: ["before", "yes"] } } },
        { name: "unasked", agent: "echo", input: "hi", approvals: ["approve"], expect: { contains: "hi" } },
        {
          name: "edit",
          agent: "careful",
          input: "touch proposed",
          approvals: [edit],
          expect: { files: { edited: true, proposed: false }, toolCalls: ["Bash"] },
        },
        {
          name: "reject",
          agent: "careful",
          input: "touch proposed",
          approvals: "reject",
          expect: { files: { proposed: false } },
        },
      ],
    },
    { directory },
  );
  expect(
    report.cases.flatMap((each) =>
      [...failures(each).map(({ check }) => `${each.name} ${check}`), each.reason ?? []].flat(),
    ),
  ).toEqual(["unasked approvals"]);
  const [{ threadId, runIds }] = report.cases;
  expect(await server.client.runs.get(threadId, runIds[0])).toMatchObject({
    metadata: { k: 1, user_id: "u1" },
    kwargs: { durability: "sync", config: { configurable: { user_id: "u1" } } },
  });
  expect(report.cases[4].runIds).toHaveLength(2);
  expect(report.cases[4].usage.outputTokens).toBeGreaterThan(0);
  expect(report.usage.costUsd).toBeGreaterThan(0);
});

describe("the command line", () => {
  const read = (file: string) => readFileSync(file, "utf8");

  test("shows expected beside actual, and writes both reports", async () => {
    const file = caseFile(
      [
        "agent: echo",
        "judgeModel: {temperature: 0}",
        "cases:",
        '  - {name: "a <b> \\0", sessionId: s, input: "red\\e[31m", expect: {contains: green}}',
        "  - {name: later, sessionId: s, input: hi, expect: {contains: hi}}",
        `  - {name: judged, input: hi, expect: {judge: '{"score": 1}'}}`,
      ].join("\n"),
      "cases.yaml",
    );
    const [json, xml] = [`${file}.out/report.json`, `${file}.out/report.xml`];
    const args = ["eval", file, "--url", server.url, "--json-output", json, "--junit", xml];
    const { code, stdout, stderr } = await tidemark(args, { env: modelEnvironment(model) });
    expect(code).toBe(1);
    expect(stderr).toContain("pass  judged");
    expect(stderr).toContain("Warning: claude-sonnet-5-5 rejects temperature");
    expect(stdout).toContain('expected: to contain "green"\n    actual:   "red\\u001b[31m"');
    expect(stdout).toMatch(/pass \(model-judged\) +judged +[\d.]+ s +\d+ in, \d+ out +\$0\.\d+/);
    expect(JSON.parse(read(json)).summary).toEqual({ total: 3, passed: 1, failed: 1, skipped: 1 });
    const { document } = new JSDOM(read(xml), { contentType: "text/xml" }).window;
    expect(
      [...document.querySelectorAll("testcase")].map((each) => [
        each.getAttribute("name"),
        each.lastElementChild.tagName,
      ]),
    ).toEqual([
      ["a <b> \uFFFD", "failure"],
      ["later", "skipped"],
      ["judged", "properties"],
    ]);
  });

  test("exits with 2 when the file is wrong or nothing is selected", async () => {
    const one = { name: "one", agent: "echo", input: "hi", expect: { contains: "hi" } };
    const refusals = [
      [{ ...one, expect: {} }, [], "cases[0].expect: has no check"],
      [one, ["--name", "oen"], 'Did you mean "one"?'],
      [{ ...one, agent: "nobody" }, [], "nobody"],
      [{ ...one, expect: { judge: "Polite." } }, [], "Set ANTHROPIC_API_KEY here."],
      [one, ["--repeat", "many"], "repeat"],
    ];
    for (const [each, args, message] of refusals) {
      const result = await tidemark(["eval", caseFile({ cases: [each] }), "--url", server.url, ...args]);
      expect(result).toMatchObject({ code: 2, stdout: "", stderr: expect.stringContaining(message) });
    }
    expect(await tidemark(["eval", caseFile({ cases: [one] }), "--list"])).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/^one +echo$/m),
    });
  });

  test("Ctrl-C cancels the runs and still reports", async () => {
    const thread = await server.thread();
    const turn = (name) => ({ name, sessionId: "s", input: "sleep 600", expect: { equals: "" } });
    const file = caseFile({ agent: "shell", cases: [turn("slow"), turn("next")] });
    const args = ["eval", file, "--url", server.url, "--thread", thread, "--json-output", `${file}.report`];
    const { child, exited } = launch({ args });
    await until(async () => (await server.client.runs.list(thread))[0]?.status === "running");
    child.kill("SIGINT");
    expect((await exited).code).toBe(1);
    expect(JSON.parse(read(`${file}.report`))).toMatchObject({ interrupted: true, summary: { skipped: 2 } });
    expect((await server.client.runs.list(thread)).map((run) => run.status)).toEqual(["interrupted"]);
  });

  test("runs the example on a temporary server", async () => {
    const example = fileURLToPath(new URL("../../examples/evals/notes.eval.yaml", import.meta.url));
    const { code, stdout } = await tidemark(["eval", example, "--cold"]);
    expect([code, stdout]).toEqual([0, expect.stringContaining("3 passed")]);
  });
});

describe("the recovery suite", () => {
  const outcomes = ({ cases }) =>
    cases.map((each) => [each.status, ...failures(each).map(({ actual }) => actual)].join(" "));

  test("passes with the real harness on a temporary server, which uses no store of the real one and leaves nothing", async () => {
    const executor = crypto.randomUUID();
    const config = {
      agents: { coder: { type: "claude", memory: false } },
      checkpoints: { store: "file:///dev/null/unusable" },
      store: { path: "./unusable.ts:store" },
      http: { disable_assistants: true },
      company: { products: [{ id: "shop", executor, routines: [{ name: "r", executor, instructions: "Look." }] }] },
    };
    const env = { ...modelEnvironment(model), TMPDIR: temporaryFolder() };
    const args = ["eval", "--recovery", "coder", "--config", caseFile(config, "tidemark.json")];
    const { code, stdout } = await tidemark(args, { env });
    expect(readdirSync(env.TMPDIR)).toEqual([]);
    expect(stdout).toContain("6 cases: 6 passed, 0 failed, 0 skipped");
    expect(code).toBe(0);
  });

  test("passes on two replicas, and skips what it cannot do there", async () => {
    const report = await runRecoverySuite({ agent: "repo", url: server.url, replicaUrl: replica.url });
    expect(outcomes(report)).toEqual(["passed", "passed", "passed", "passed", "passed", "skipped"]);
    const twice = runRecoverySuite({ agent: "repo", url: server.url, replicaUrl: `${server.url}/` });
    await expect(twice).rejects.toThrow("another replica");
    const alone = await runRecoverySuite({ agent: "hoarder", url: server.url });
    expect(outcomes(alone)).toEqual(["passed", "skipped", "passed", "passed", "skipped", "skipped"]);
  });

  test("fails on a replica that does not share the data", async () => {
    const stranger = await Server.on("postgres", { agents: { shell: { type: "command" } } });
    const report = await runRecoverySuite({ agent: "shell", url: server.url, replicaUrl: stranger.url });
    expect(report.summary).toEqual({ total: 6, passed: 1, failed: 1, skipped: 4 });
  });
});
