import { expect, test } from "vitest";
import { parseConfig } from "../app/config/schema.js";

test.each([
  [{ a: { type: "claud" } }, 'agents.a.type: "claud" is not known. Did you mean "claude"?'],
  [{ a: {} }, "agents.a.type: it is required. Use one of: claude, codex, command."],
  [{ "a b": { type: "claude" } }, 'agents["a b"]: a name is'],
  [{ a: { type: "command", command: "sh -e" } }, "agents.a.command: must be a list"],
])("refuses the agents %j", (agents, message) => {
  expect(() => parseConfig({ agents })).toThrow(message);
});
