import { hashText } from "../format/paths.js";

/** With the chunk sizes below, the chunk list of a file this large still fits in one page. */
export const MAX_FILE_BYTES = 64 * 1024 ** 3;

const GEAR = Int32Array.from({ length: 256 }, (_, byte) => hashText("gear", byte * 0x9e3779b1));

/** The smallest chunk of a file. Chunks average twice this and reach six times it. */
export function minChunkBytes(fileSize: number): number {
  let bytes = 64 * 1024;
  while (bytes * 65_536 < fileSize) bytes *= 2;
  return bytes;
}

export const maxChunkBytes = (min: number): number => 6 * min;

/**
 * Where the chunk that begins at `start` ends: the first place past `min` where a gear hash of the last 32 bytes has
 * its top bits clear. So after an insertion the later boundaries fall on the same bytes as before.
 */
export function chunkEnd(bytes: Uint8Array, start: number, end: number, min: number): number {
  if (end - start <= 2 * min) return end;
  const limit = Math.min(end, start + maxChunkBytes(min));
  const shift = Math.clz32(min) + 1;
  let hash = 0;
  let i = start + min - 32;
  for (; i < start + min; i++) hash = ((hash << 1) + (GEAR[bytes[i] as number] as number)) | 0;
  for (; i < limit; i++) {
    hash = ((hash << 1) + (GEAR[bytes[i] as number] as number)) | 0;
    if (hash >>> shift === 0) return i + 1;
  }
  return limit;
}
