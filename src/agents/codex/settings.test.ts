import { expect, test } from "vitest";
import { parseConfig } from "../../app/config/schema.js";
import { codexAgent } from "../../app/config/types.js";

const parse = (options: object) => parseConfig({ agents: { a: codexAgent(options) } }).agents.a;

test("spells the names in requireApproval as Codex does", () => {
  expect(parse({ requireApproval: ["Bash", "Edit", "mcp__my-notes__*"] })).toMatchObject({
    requireApproval: ["exec_command", "apply_patch", "mcp__my_notes__*"],
  });
});

test.each([
  [
    { requireApproval: ["exec_comand"] },
    'requireApproval[0]: Codex has no tool exec_comand. Did you mean "exec_command"?',
  ],
  [{ tools: ["view_image"] }, "tools: Codex cannot turn apply_patch off"],
  [{ disallowedTools: ["apply_patch"] }, "disallowedTools[0]: Codex cannot turn apply_patch off"],
  [{ disallowedTools: ["mcp__notes__get*"] }, "must be mcp__<server>__<tool>"],
  [{ reasoningEffort: "hihg" }, 'Did you mean "high"?'],
])("refuses %j", (options, message) => {
  expect(() => parse(options)).toThrow(message);
});
