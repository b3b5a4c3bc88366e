import { runInNewContext } from "node:vm";
import fc from "fast-check";
import { expect, test } from "vitest";
import { callsInScript } from "./script.js";

test("finds each call, with its arguments where they are written out", () => {
  const code = `// @exec: {"yield_time_ms": 1000}
    const [a, b] = await Promise.all([
      tools.exec_command({ cmd: 'ls tools/ "x"', "workdir": \`/a\`, tty: false, }),
      tools.apply_patch("*** Begin Patch\\n"),
    ]);
    for (const part of a.content) text(await tools.write_stdin({ session_id: b.items[0] }));
    text(await tools.view_image(await tools.clock__curr_time()));`;
  expect(callsInScript(code)).toEqual([
    { name: "exec_command", args: { cmd: 'ls tools/ "x"', workdir: "/a", tty: false } },
    { name: "apply_patch", args: "*** Begin Patch\n" },
    { name: "write_stdin", args: undefined },
    { name: "view_image", args: undefined },
    { name: "clock__curr_time", args: {} },
  ]);
});

test.each([
  'tools["apply_patch"]("x")',
  "const t = tools; t.apply_patch()",
  "const run = tools.apply_patch",
  "globalThis.x",
  'eval("x")',
  "const { get } = { get() { return super.valueOf() } }; get()",
  'Function("x")()',
  'text.constructor("x")()',
  'text["constr" + "uctor"]("x")()',
  'text?.["x"]',
  'const of = text; of["x"]',
  'text.const["x"]',
  'const { "constructor": make } = text',
  'const { a, ["x"]: make } = text',
  "\\u0074ools.apply_patch()",
  "text(`$" + "{tools.apply_patch()}`)",
  '/"/; tools.apply_patch(); /"/',
  "// note\u2028tools.apply_patch()",
  "Error.prepareStackTrace = text",
  "text(1);".repeat(40_000),
])("gives up on %.40s", (code) => {
  expect(callsInScript(code)).toBeUndefined();
});

test.each(['{ cmd: "a" + "b" }', "{ cmd }", "{ ...given }", '{ __proto__: { cmd: "a" } }', '{ cmd: "\\x61" }'])(
  "does not claim to know the arguments %s",
  (args) => expect(callsInScript(`tools.exec_command(${args})`)?.[0]?.args).toBeUndefined(),
);

test.each([
  [String.raw`'it\'s "so"'`, `it's "so"`],
  [String.raw`"\u0041\\\n"`, "A\\\n"],
  ["`a\n\\`$ {`", "a\n`$ {"],
])("reads the string %j", (literal, args) => {
  expect(callsInScript(`tools.x(${literal})`)).toEqual([{ name: "x", args }]);
});

test("reads a string as JavaScript does, or not at all", () => {
  const piece = fc.constantFrom("a", "\\", "n", "u0041", "'", '"', "`", "$", "{", "\n", "\t", " ", "/", ")");
  const literal = fc.tuple(fc.constantFrom("'", '"', "`"), fc.array(piece, { maxLength: 6 }));
  fc.assert(
    fc.property(literal, ([quote, pieces]) => {
      const code = `tools.x(${quote}${pieces.join("")}${quote})`;
      const args = callsInScript(code)?.[0]?.args;
      // Only a backslash, a quote, a template's own marks or a line break can be a reason to give up.
      if (!/[\\'"`$\n]/.test(pieces.join(""))) expect(args).toBe(pieces.join(""));
      if (args === undefined) return;
      const given: unknown[] = [];
      try {
        runInNewContext(code, { tools: { x: (text: unknown) => given.push(text) } });
      } catch {
        // A script that does not compile calls nothing.
      }
      expect(given[0] ?? args).toBe(args);
    }),
    { numRuns: 300 },
  );
});
