import { expect, test } from "vitest";
import { noise } from "../../../../test/support/folder-state.js";
import { sha256 } from "../../../platform/sha256.js";
import { openFrame, sealFrame } from "./frame.js";
import { MAX_BLOCK_BYTES } from "./model.js";
import { addonCompress, builtInZstd, type Decompress, wasmZstd } from "./zstd.js";

const implementations = [builtInZstd(), await wasmZstd()].filter((zstd) => zstd !== undefined);
const compressors = [addonCompress(), ...implementations.map((zstd) => zstd.compress)].filter(
  (one) => one !== undefined,
);

function open(decompress: Decompress, bytes: Uint8Array, size: number): Buffer {
  const block = { pack: { digest: "p" }, offset: 0, length: bytes.length, size, digest: sha256(bytes) };
  return openFrame(decompress, block, bytes);
}

test.each([1, 70_000, MAX_BLOCK_BYTES])("each zstd reads the others' frames of %i bytes", (size) => {
  for (const contents of [noise(size), Buffer.alloc(size, "text, ")]) {
    for (const compress of compressors) {
      const { bytes } = sealFrame(compress, contents);
      for (const { decompress } of implementations) expect(open(decompress, bytes, size).equals(contents)).toBe(true);
    }
  }
});

test("each zstd stops at the expected size, also when the frame's header lies", () => {
  const size = 1024 ** 2;
  const runOf128KiB = (last: number) => Buffer.from([2 + last, 0, 0x10, 7]);
  const header = Buffer.from([0x28, 0xb5, 0x2f, 0xfd, 0x80, 0x38, 0, 0, 0x10, 0]);
  const frame = (runs: number) => Buffer.concat([header, Buffer.alloc(4 * (runs - 1), runOf128KiB(0)), runOf128KiB(1)]);
  for (const { decompress } of implementations) {
    expect(open(decompress, frame(8), size)).toHaveLength(size);
    expect(() => decompress(frame(2000), size)).toThrow();
    expect(() => open(decompress, frame(8), size + 1)).toThrow("does not decompress");
  }
});
