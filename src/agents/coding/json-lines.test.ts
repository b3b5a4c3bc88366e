import fc from "fast-check";
import { expect, test } from "vitest";
import { JsonLines } from "./json-lines.js";

const UNWANTED = ["a", "b.*.a", "b.b"];
const key = fc.constantFrom("a", "b", "b.b", 'a"', "é");
const { value } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 4 },
    fc.oneof(fc.string({ unit: fc.constantFrom(...'a"\\\n{}[],:é') }), fc.integer(), fc.constant(null)),
    fc.array(tie("value"), { maxLength: 3 }),
    fc.dictionary(key, tie("value"), { noNullPrototype: true }),
  ),
}));

function without(item: unknown, path: string[]): unknown {
  if (UNWANTED.some((each) => String(each.split(".")) === String(path))) return null;
  if (Array.isArray(item)) return item.map((inner) => without(inner, [...path, "*"]));
  if (typeof item !== "object" || item === null) return item;
  return Object.fromEntries(Object.entries(item).map(([name, inner]) => [name, without(inner, [...path, name])]));
}

function read(text: string, chunkBytes: number): string[] {
  const lines = new JsonLines("It", UNWANTED);
  const bytes = Buffer.from(text);
  const chunks = Array.from({ length: Math.ceil(bytes.length / chunkBytes) }, (_, index) =>
    bytes.subarray(index * chunkBytes, (index + 1) * chunkBytes),
  );
  return chunks.flatMap((chunk) => [...lines.take(chunk)].map(String));
}

test("drops exactly the unwanted values, wherever the chunks end and whatever line came before", () => {
  const noise = fc.string({ unit: fc.constantFrom('"a":', ...'"\\{}[],:x') });
  const property = fc.property(noise, fc.array(value), fc.integer({ min: 1, max: 40 }), (first, values, size) => {
    const lines = read([first, ...values.map((each) => JSON.stringify(each)), ""].join("\n"), size);
    expect(lines.slice(1).map((line) => JSON.parse(line))).toEqual(values.map((each) => without(each, [])));
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test("holds no line that is endless or too deep", () => {
  expect(() => read("[".repeat(1001), 100)).toThrow("It sent a message that is over 1000 levels deep");
  expect(() => read(" ".repeat(65 * 2 ** 20), 2 ** 20)).toThrow("over 64 MiB");
});
