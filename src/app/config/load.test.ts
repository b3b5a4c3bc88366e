import { join } from "node:path";
import { expect, test } from "vitest";
import { folderWith } from "../../../test/support/folder-state.js";
import { findConfig, loadConfig } from "./load.js";

const load = (content: string | Uint8Array, name = "tidemark.json") =>
  loadConfig(join(folderWith({ [name]: content }), name));
const CONFIG = { agents: { shell: { type: "command", description: "café ☕" } } };
const TEXT = JSON.stringify(CONFIG, null, 2);

test.each([
  ["a byte-order mark and CRLF", `\ufeff${TEXT.replaceAll("\n", "\r\n")}`],
  ["UTF-16", Buffer.from(`\ufeff${TEXT}`, "utf16le")],
  ["big-endian UTF-16 with no mark", Buffer.from(TEXT, "utf16le").swap16()],
  ["comments and trailing commas", `// ours\n${TEXT.replace("    }", "    }, /* more soon */")}`],
])("reads JSON with %s", async (_, content) => {
  expect((await load(content)).config).toEqual(CONFIG);
});

test.each([
  ['{\n  "agents": {\n    "a" {}\n  }\n}', "line 3, column 9: this is not JSON: colon expected"],
  ['{"agents": {},\n "agents": {}}', 'line 2, column 2: "agents" is given twice'],
  [Buffer.from('{"é": 1}', "latin1"), "Save it as UTF-8"],
  ["", "line 1, column 1: this is not JSON: it is empty"],
  ["{“agents”: {}}", "column 2: this is not JSON: write straight double quotes"],
  ["{'agents': {}}", "column 2: this is not JSON: write straight double quotes"],
  ['{"agents":\u00a0{}}', "column 11: this is not JSON: an invisible character"],
  ['{"console": False}', 'column 13: this is not JSON: "False" is not expected here'],
  ["[]", "the file: Invalid input: expected object"],
  ['{"agent": {}}', 'agent: unknown setting. Did you mean "agents"?'],
  ['{"agents": {"a": {"type": "claude"}}, "graphs": {"a": "x.ts:g"}}', "graphs.a: an agent has this name too"],
])("names the place and the cause of a mistake in %s", async (content, message) => {
  await expect(load(content)).rejects.toThrow(message);
});

test("reads TypeScript in a folder where the package is not installed", async () => {
  const source = `import { commandAgent, defineConfig } from "tidemark";
    const description: string = "café ☕";
    export default defineConfig({ agents: { shell: commandAgent({ description }) } });`;
  expect((await load(source, "tidemark.config.ts")).config).toEqual(CONFIG);
  await expect(load("export const config = {}", "tidemark.config.ts")).rejects.toThrow("export default");
  await expect(load('throw new Error("no")', "tidemark.config.ts")).rejects.toThrow(/Cannot load .*: no/);
});

test("does not guess between two configurations", () => {
  expect(() => findConfig(folderWith({ "tidemark.json": "{}", "tidemark.config.ts": "" }))).toThrow("Choose one");
});
