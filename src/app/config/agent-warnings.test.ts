import { expect, test } from "vitest";
import { agentWarnings } from "./agent-warnings.js";
import { parseConfig } from "./schema.js";

const mcpServers = { github: { command: "x" }, "my-notes": { command: "x" } };

function warnings(agent: object, rest = {}) {
  const { agents, store } = parseConfig({ agents: { a: { type: "claude", mcpServers, ...agent } }, ...rest });
  return agentWarnings("a", agents.a, store, { SET: "" });
}

test.each([
  [
    { requireApproval: ["mcp__gihub__*"] },
    /^agents.a.requireApproval: .* every MCP call need approval.*Did you mean "github"/,
  ],
  [{ requireApproval: ["mcp__my_notes__add"] }, /Did you mean "my-notes"/],
  [{ requireApproval: ["mcp__jira*"] }, /no MCP server "jira". It has github, my-notes/],
  [{ requireApproval: ["mcp__memory__*"], mcpServers: {} }, /It has none/],
  [{ requireApproval: ["mcp__gihub__*"], trustRepository: true }, /Did you mean "github"/],
  [{ disallowedTools: ["mcp__git__push"], type: "codex" }, /disallowedTools: .* takes nothing away/],
  [{ sandbox: { passEnv: ["SET", "UNSET"] } }, /^agents.a.sandbox.passEnv: UNSET is not set/],
])("%j is warned of", (agent, message) => {
  expect(warnings(agent)).toEqual([expect.stringMatching(message)]);
});

test.each([
  [{ requireApproval: ["Bash", "*", "mcp__*", "mcp__git*", "mcp__*__delete", "MCP__GitHub__push"] }],
  [{ disallowedTools: ["mcp__github", "mcp__my-notes__add"], requireApproval: true }],
  [{ requireApproval: ["mcp__my-notes__*"], disallowedTools: ["mcp__my_notes__add"], type: "codex" }],
  [{ requireApproval: ["mcp__jira__*"], trustRepository: true }],
  [{ requireApproval: ["mcp__memory__*"], memory: true }],
])("%j is not", (agent) => {
  expect(warnings(agent)).toEqual([]);
});

test("a store brings the memory server, unless the agent turns it off", () => {
  const requireApproval = ["mcp__memory__*"];
  expect(warnings({ requireApproval }, { store: {} })).toEqual([]);
  expect(warnings({ requireApproval, memory: false }, { store: {} })).toHaveLength(1);
});
