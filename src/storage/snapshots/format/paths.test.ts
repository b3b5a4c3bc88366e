import fc from "fast-check";
import { expect, test } from "vitest";
import { comparePaths, toRaw, toText } from "./paths.js";

test("any bytes survive the trip through text", () => {
  const piece = fc.oneof(fc.uint8Array({ maxLength: 3 }), fc.string({ unit: "binary", maxLength: 2 }));
  const property = fc.property(fc.array(piece), (pieces) => {
    const raw = Buffer.concat(pieces.map((one) => Buffer.from(one))).toString("latin1");
    expect(toRaw(toText(raw))).toBe(raw);
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});

test("only the bytes that are not UTF-8 are escaped", () => {
  // The second half of U+10080 looks like an escape.
  expect(toText("\xf0\x90\x82\x80\xc3\xa9\xe9\xed\xa0\x80")).toBe("\u{10080}é\udce9\udced\udca0\udc80");
  expect(toRaw("\u{10080}")).toBe("\xf0\x90\x82\x80");
});

test("a folder's contents come straight after it", () => {
  expect(["a.b", "a/b", "b", "a", "a/b/c", "a/b!"].sort(comparePaths)).toEqual([
    "a",
    "a/b",
    "a/b/c",
    "a/b!",
    "a.b",
    "b",
  ]);
});
