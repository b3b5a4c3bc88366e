import { expect, test } from "vitest";
import { parseConfig } from "../app/config/schema.js";

test.each([
  [{ max_bytes: 1 }, 'Did you mean "maxBytes"?'],
  [{ maxBytes: "1GB" }, "sandbox.maxBytes: must be a whole number"],
  [{ toolchains: ["/"] }, "toolchains[0]: a sandbox cannot be shown"],
])("refuses the sandbox %j", (sandbox, message) => {
  expect(() => parseConfig({ agents: { a: { type: "claude", sandbox } } })).toThrow(message);
});
