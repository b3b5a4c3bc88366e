// A misspelt tool in an agent's settings must not let the real one through.
import { readFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { parseConfig } from "../../src/app/config/schema.js";
import { interruptOf } from "../support/approvals.js";
import { agentsFor, CLAUDE, CODEX_MODES, TestModel } from "../support/harnesses.js";
import { killServers, Server } from "../support/server.js";

const BOTH = [CLAUDE, CODEX_MODES[1]];
const PROGRAM = readFileSync(new URL("../support/mcp-server.mjs", import.meta.url), "utf8");
const shouter = { command: "node", args: ["--input-type=module", "-e", PROGRAM, "server", "stdio"] };
const VARIANTS = {
  tool: { requireApproval: ["mcp__loud__shuot"] },
  server: { requireApproval: ["mcp__luod__*"] },
  prefix: { requireApproval: ["mpc__loud__*"] },
  right: { requireApproval: ["mcp__other__shout"] },
  left: { disallowedTools: ["mcp__loud__shuot"] },
  leftByServer: { disallowedTools: ["mcp__luod__*"] },
  removed: { disallowedTools: ["mcp__other__shout", "mcp__jira__*"], requireApproval: ["mcp__other__shout"] },
};
const model = new TestModel();
let server: Server;

beforeAll(async () => {
  const mcpServers = { loud: shouter, other: shouter };
  const variants = Object.entries(VARIANTS).map(([name, options]) => [name, { ...options, mcpServers }]);
  server = await Server.on(
    "postgres",
    {
      agents: {
        ...agentsFor(BOTH, Object.fromEntries(variants)),
        few: { type: "claude", tools: ["Agent", "Glob", "Read", "MultiEdit"] },
      },
    },
    { env: await model.start() },
  );
  model.replies({ toolCalls: [{ name: "mcp__loud__shout", input: { text: "ahoy" } }] });
});
afterAll(() => {
  killServers();
  return model.endpoint.close();
});

async function turn(agent: string) {
  const run = await server.turn(await server.thread(), agent, "Go");
  const notices = (await server.frames(run, ["custom"])).flatMap(({ data }) =>
    data?.type === "notice" ? data.message : [],
  );
  return { ...run, notices, ran: JSON.stringify(run.values).includes("AHOY") };
}

const CORRECTION =
  /"mcp__loud__shuot" matches no tool, so "mcp__loud__\*" needs approval. Correct it to one of: mcp__loud__shout/;

// Each harness lists its own servers, tools and removed tools. One function then judges a pattern for both.
test.concurrent.each([
  ["claude.tool", CORRECTION],
  ["codex-functions.tool", CORRECTION],
  ["claude.server", /so "mcp__\*" needs approval/],
  ["codex-functions.prefix", /so "\*" needs approval/],
])("%s asks before the real tool when that part is misspelt in requireApproval", async (agent, notice) => {
  const run = await turn(agent);
  expect(run).toMatchObject({ ran: false, notices: [expect.stringMatching(notice)] });
  expect((await interruptOf(server, run.thread_id)).value.actionRequests).toMatchObject([{ name: "mcp__loud__shout" }]);
});

test.concurrent.each(["claude.left", "codex-functions.leftByServer"])(
  "%s fails before any call when a disallowed tool is left",
  async (agent) => {
    expect(await turn(agent)).toMatchObject({ ran: false, error: { error: "UnknownTool" } });
  },
);

test.concurrent.each(BOTH.flatMap(({ name }) => [`${name}.right`, `${name}.removed`]))(
  "%s leaves other tools alone than the one that is named",
  async (agent) => {
    expect(await turn(agent)).toMatchObject({ ran: true, status: "success", notices: [] });
  },
);

test("a run is told of a tool in `tools` that its Claude Code does not have", async () => {
  const frames = await server.frames(await server.turn(await server.thread(), "few", "Go"), ["custom"]);
  expect(JSON.stringify(frames).match(/does not offer \w+/g)).toEqual(["does not offer MultiEdit"]);
});

test("Claude Code's own tools are respelled or refused", () => {
  const parse = (options: object) => parseConfig({ agents: { a: { type: "claude", ...options } } }).agents.a;
  expect(parse({ tools: ["bash", "Task"], disallowedTools: ["webfetch", "Monitor", "mcp__docs"] })).toMatchObject({
    tools: ["Bash", "Agent"],
    disallowedTools: ["WebFetch", "Monitor", "mcp__docs"],
  });
  expect(() => parse({ disallowedTools: ["Bsah"] })).toThrow(
    'disallowedTools[0]: Claude Code has no tool "Bsah". Did you mean "Bash"?',
  );
  expect(() => parse({ tools: ["Raed"] })).toThrow('tools[0]: Claude Code has no tool "Raed"');
  expect(() => parse({ tools: ["mcp__docs__search"] })).toThrow("Take some away with disallowedTools");
});
