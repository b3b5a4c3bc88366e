import { writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { temporaryFolder } from "../../../test/support/folders.js";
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
  [withCase("expect:", "  equals: 007"), "line 6, cases[0].expect.equals: YAML reads 007"],
  [withCase("expect:", "  equals: 1.10"), "line 6, cases[0].expect.equals: must be text. Put it in quotes."],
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
  [withCase("expect:", "  files: {a.txt: no}"), 'line 6, cases[0].expect.files["a.txt"]: YAML reads no as the text'],
  [withCase("tags: [&x Off]", "expect: {files: {a: *x}}"), "false if it must not"],
  [withCase("expect: {patch: none}"), "write {files: []}"],
  [withCase("expect: {error: no}"), "Leave this check out"],
  [withCase("expect:", "  contains: closes #12"), 'line 6, cases[0].expect.contains: YAML takes "#12" for a comment'],
  [withCase("expect: {contains: x}").replace("input: i", "input: fix issue # 7"), "line 4, cases[0].input: YAML takes"],
  [withCase("expect:", "  command: ! grep TODO a"), "takes the leading ! for a tag"],
  [withCase("expect:", "  contains: &nbsp; here"), "for an anchor"],
  [withCase("expect:", "  command: echo a", "    test -f b"), "joins these lines"],
  [withCase("expect: {values: {zip: 01234}}"), "as the number 1234"],
  [withCase("expect: {values: {id: 12345678901234567891}}"), "as the number"],
  [withCase("expect: {files: {1.10: false}}"), 'reads the key 1.10 as "1.1"'],
  [withCase('expect: {files: {"*.log": false}}'), "taken as it stands"],
  [withCase("expect:", "  notContains: “secret”"), "curly quotes"],
  [withCase("expect:", "  notContains: password, token"), "as one text"],
  [withCase("expect:", "  notContains: /secret/i"), "is no pattern"],
  [withCase("expect:", "  notContains: |", "    secret", ""), "end with a line break"],
  [withCase("expect:", '  notContains: "C:\bin"'), "control character"],
  [withCase("expect:", "  matches: done|"), "matches every text"],
  [withCase("expect:", "  notToolCalls: Bash, Edit"), "one tool's name"],
  [withCase("expect:", "  jsonSchema: {title: a}"), "has no rule"],
  [
    `${withCase("sessionId: s", "expect: {contains: x}")}\n  - {name: m, sessionId: S, input: i, expect: {contains: x}}`,
    'is nearly "s"',
  ],
  [withCase("input: again"), "line 5, column 5: this is not valid YAML: Map keys must be unique"],
  [Buffer.from(withCase("tags: [é]"), "latin1"), "line 5, column 12: this is neither UTF-8 nor UTF-16"],
])("a mistake is named with its line: %#", async (content, message) => {
  await expect(load("a.yaml", content)).rejects.toThrow(message);
});

test("comments, anchors, dates and quoted text are read as they are meant", async () => {
  const content = withCase(
    "resume: [yes]",
    "expect: &checks # for both",
    "  contains: [&day 2027-01-02, no, C#] # three texts",
    "  equals: *day # the same",
    '  notContains: "closes #12, #13" #quoted',
    '  files: {a: "no", b: {contains: no}, 404: false}',
  );
  const { cases } = await load("a.yaml", `${content}\n  - {name: m, input: i, expect: {<<: *checks}}`);
  expect(cases[1].expect).toMatchObject({
    contains: ["2027-01-02", "no", "C#"],
    equals: "2027-01-02",
    notContains: ["closes #12, #13"],
    files: { a: { contains: ["no"] }, b: { contains: ["no"] }, 404: { exists: false } },
  });
});

test("any text that is written unquoted is read whole, or refused", async () => {
  const piece = fc.constantFrom(
    "a",
    "b c",
    " #1",
    "! ",
    "&x ",
    "*",
    "007",
    "no",
    ": ",
    ", ",
    "~",
    "1.10",
    "%",
    "@",
    "- ",
  );
  const property = fc.asyncProperty(fc.array(piece, { minLength: 1, maxLength: 4 }), async (pieces) => {
    const text = pieces.join("").trim();
    const read = await load("a.yaml", withCase("expect:", `  equals: ${text}`)).catch((error) => error);
    if (read instanceof Error) expect(read.name).toBe("ConfigurationError");
    else expect(read.cases[0].expect.equals).toBe(text);
  });
  await fc.assert(property, { seed: 1, numRuns: 400 });
});

test("a patch's paths are read from its headers alone", () => {
  const patch = [
    "diff --git a/a b b/a b\n--- a/a b\n+++ b/a b\n@@ -0,0 +1 @@\n+diff --git a/x b/x\r\n+rename to y",
    'diff --git "a/\\303\\251\\t" "b/\\303\\251\\t"\nnew file mode 100644',
    "diff --git a/old b/longer\nsimilarity index 100%\nrename from old\nrename to longer\n",
  ];
  expect(changedPaths(patch.join("\n"))).toEqual(["a b", "longer", "old", "é\t"]);
});
