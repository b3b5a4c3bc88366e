import fc from "fast-check";
import { expect, test } from "vitest";
import { Excerpt } from "./excerpt.js";

const piece = fc.string({ unit: fc.constantFrom("a", "\n", "é", "語", "😀", "\ud800", "\0") });

test("keeps a text that fits, and otherwise its two ends and the number of bytes between them", () => {
  const property = fc.property(fc.array(piece), fc.integer({ min: 1, max: 120 }), (pieces, maxBytes) => {
    const whole = pieces.join("");
    const excerpt = new Excerpt(maxBytes);
    const kept = pieces.map((each) => excerpt.add(each)).join("") + excerpt.rest();
    expect(excerpt.isCut).toBe(Buffer.byteLength(whole) > maxBytes);
    if (!excerpt.isCut) return void expect(kept).toBe(whole);
    const [beginning = "", leftOut, end = ""] = kept.split(/\n\[\.\.\. (\d+) bytes of output left out \.\.\.\]\n/);
    expect([whole.startsWith(beginning), whole.endsWith(end)]).toEqual([true, true]);
    const size = Buffer.byteLength(beginning) + Buffer.byteLength(end);
    expect(size).toBeLessThanOrEqual(maxBytes);
    expect(size).toBeGreaterThan(maxBytes - 4);
    expect(size + Number(leftOut)).toBe(Buffer.byteLength(whole));
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test("with no limit, each piece is shown at once", () => {
  const excerpt = new Excerpt(Number.POSITIVE_INFINITY);
  expect([excerpt.add("one"), excerpt.add("two"), excerpt.rest()]).toEqual(["one", "two", ""]);
});
