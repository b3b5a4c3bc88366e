import fc from "fast-check";
import ignore from "ignore";
import { expect, test } from "vitest";
import { exclusions } from "./exclusions.js";

test("agrees with matching every path in full", () => {
  const unit = fc.constantFrom("a", "ab", "b", ".", "*", "**", "?", "/", "[ab]", "\\a", " ", "!", "#");
  const name = fc.constantFrom("a", "b", "ab", "a.b", " a", "a ", "!a", "ba");
  const path = fc.tuple(fc.array(name, { minLength: 1, maxLength: 3 }), fc.constantFrom("", "/"));
  let excluded = 0;
  const check = (patterns: string[], [names, end]: [string[], string]) => {
    const expected = ignore({ ignorecase: false })
      .add(patterns)
      .ignores(names.join("/") + end);
    expect(exclusions(patterns)(names.join("/") + end)).toBe(expected);
    if (expected) excluded++;
  };
  fc.assert(fc.property(fc.array(fc.string({ unit, maxLength: 4 }), { maxLength: 3 }), path, check), {
    seed: 1,
    numRuns: 20_000,
  });
  expect(excluded).toBeGreaterThan(1000);
});
