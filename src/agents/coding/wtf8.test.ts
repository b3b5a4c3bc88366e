import fc from "fast-check";
import { expect, test } from "vitest";
import { encodeWtf8, Wtf8Decoder } from "./wtf8.js";

function decode(bytes: Buffer, size: number) {
  const decoder = new Wtf8Decoder();
  let text = "";
  for (let at = 0; at < bytes.length; at += size) text += decoder.write(bytes.subarray(at, at + size));
  return text + decoder.end();
}

test("any string survives, wherever its bytes are cut", () => {
  const unit = fc.constantFrom("a", "\0", "\ud800", "\udfff", "\ud7ff", "한", "😀", "\ufeff");
  const check = (text: string, size: number) => void expect(decode(encodeWtf8(text), size)).toBe(text);
  fc.assert(fc.property(fc.string({ unit }), fc.integer({ min: 1, max: 7 }), check), { seed: 1, numRuns: 2000 });
});

test("bytes that are not text become U+FFFD", () => {
  expect(decode(Buffer.of(0x61, 0xff, 0xed, 0x62, 0xed), 2)).toBe("a\ufffd\ufffdb\ufffd");
});
