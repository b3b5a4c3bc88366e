import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { temporaryFolder } from "../../test/support/folders.js";
import { changedPaths } from "./checks/workspace.js";
import { loadSuite } from "./load.js";

const JSON_TEXT = `{
  // One case.
  "agent": "a",
  "cases": [{ "name": "é", "input": "one\\ntwo\\n", "expect": { "contains": "x", }, },],
}`;
const YAML_TEXT = "agent: a\ncases:\n  - name: é\n    input: |\n      one\n      two\n    expect: { contains: x }\n";
const MODULE_TEXT =
  'export default { agent: "a", cases: [{ name: "é", input: `one\ntwo\n`, expect: { contains: "x" } }] };';

function load(name: string, content: string | Buffer) {
  const file = join(temporaryFolder(), name);
  writeFileSync(file, content);
  return loadSuite(file);
}

const SAVED = {
  plain: (text) => text,
  "a byte-order mark": (text) => `\uFEFF${text}`,
  CRLF: (text) => text.replaceAll("\n", "\r\n"),
  "UTF-16": (text) => Buffer.from(`\uFEFF${text}`, "utf16le"),
  "UTF-16, big-endian": (text) => Buffer.from(`\uFEFF${text}`, "utf16le").swap16(),
};

test.each(Object.entries(SAVED))("a file saved as %s reads the same", async (how, save) => {
  const files = { "a.json": JSON_TEXT, "a.yaml": YAML_TEXT, ...(!how.startsWith("UTF-16") && { "a.ts": MODULE_TEXT }) };
  for (const [name, text] of Object.entries(files)) {
    expect((await load(name, save(text))).cases).toMatchObject([
      {
        name: "é",
        agent: "a",
        input: { messages: [{ role: "user", content: "one\ntwo\n" }] },
        expect: { contains: ["x"] },
      },
    ]);
  }
});

const withCase = (...lines) =>
  ["agent: a", "cases:", "  - name: n", "    input: i", ...lines.map((line) => `    ${line}`)].join("\n");

test.each([
  [withCase(), "line 3, cases[0].expect: has no check"],
  [withCase("expect:", "  contain: x"), 'line 6, cases[0].expect.contain: unknown setting. Did you mean "contains"?'],
  [withCase("expect:", "  contains: []"), "line 6, cases[0].expect.contains: is empty"],
  [withCase("expect:", '  contains: ""'), "must not be empty"],
  [withCase("expect:", "  equals: 007"), "line 6, cases[0].expect.equals: must be text. Put it in quotes."],
  [withCase("expect:", "  matches: (a"), "Unterminated group"],
  [withCase("expect:", "  files: {a: {}}"), "has no check"],
  [withCase("expect:", "  files: {../a: true}"), "stays inside it"],
  [withCase("expect:", "  files: {a\\b: false}"), "no backslash"],
  [withCase("expect:", "  files: {a: {exists: false, contains: x}}"), "has no text to check"],
  [withCase("expect: {error: x, interrupted: true}"), "cannot both fail and wait"],
  [
    withCase("expect: {contains: x}", "run: {durabilty: sync}"),
    'line 6, cases[0].run: durabilty is not known. Did you mean "durability"?',
  ],
  [withCase("expect:", "  jsonSchema: {requierd: [a]}"), 'unknown keyword: "requierd"'],
  [withCase("expect:", "  judge: {criteria: c, threshold: 0}"), "cannot fail"],
  [withCase("expect:", "  scorer: ./none.ts:f"), "line 6, cases[0].expect.scorer: Cannot load"],
  [
    withCase("expect: {contains: x}").replace("input: i", "input: [{content: [{type: image, path: none.png}]}]"),
    "line 4, cases[0].input: cannot attach",
  ],
  [
    `${withCase("expect: {contains: x}")}\n  - {name: n, input: i, expect: {contains: x}}`,
    "line 6, cases[1].name: an earlier case",
  ],
  [withCase("input: again"), "line 5, column 5: this is not valid YAML: Map keys must be unique"],
  [Buffer.from(withCase("tags: [é]"), "latin1"), "line 5, column 12: this is neither UTF-8 nor UTF-16"],
])("a mistake is named with its line: %#", async (content, message) => {
  await expect(load("a.yaml", content)).rejects.toThrow(message);
});

test("a patch's paths are read from its headers alone", () => {
  const patch = [
    "diff --git a/a b b/a b\n--- a/a b\n+++ b/a b\n@@ -0,0 +1 @@\n+diff --git a/x b/x\r\n+rename to y",
    'diff --git "a/\\303\\251\\t" "b/\\303\\251\\t"\nnew file mode 100644',
    "diff --git a/old b/longer\nsimilarity index 100%\nrename from old\nrename to longer\n",
  ];
  expect(changedPaths(patch.join("\n"))).toEqual(["a b", "longer", "old", "é\t"]);
});
