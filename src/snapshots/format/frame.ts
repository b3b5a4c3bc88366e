import { hash } from "node:crypto";
import { type Block, type Chunk, damaged } from "./model.js";
import type { Zstd } from "./zstd.js";

const ZSTD_MAGIC = 0xfd2fb528;
const RUN_LENGTH_BLOCK = 1;

/** A compressed block that is not yet in a pack. */
export interface Frame {
  bytes: Uint8Array;
  size: number;
  digest: string;
}

export function sha256(bytes: Uint8Array | string): string {
  return hash("sha256", bytes);
}

export function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

export function sealFrame(zstd: Zstd, contents: Buffer): Frame {
  const bytes = zstd.compress(contents);
  return { bytes, size: contents.length, digest: sha256(bytes) };
}

/** Whether the bytes are exactly one zstd frame (RFC 8878) that declares `size` bytes. This is what stops a bomb. */
function isOneFrame(frame: Buffer, size: number): boolean {
  if (frame.length < 9 || frame.readUInt32LE(0) !== ZSTD_MAGIC) return false;
  const descriptor = frame[4] as number;
  const singleSegment = (descriptor & 0x20) !== 0;
  const sizeBytes = [singleSegment ? 1 : 0, 2, 4, 8][descriptor >> 6] as number;
  let position = singleSegment ? 5 : 6;
  if (descriptor & 3 || sizeBytes === 0 || sizeBytes === 8 || position + sizeBytes > frame.length) return false;
  if (frame.readUIntLE(position, sizeBytes) + (sizeBytes === 2 ? 256 : 0) !== size) return false;
  position += sizeBytes;
  while (position + 3 <= frame.length) {
    const header = frame.readUIntLE(position, 3);
    position += 3 + (((header >> 1) & 3) === RUN_LENGTH_BLOCK ? 1 : header >> 3);
    if (header & 1) return position + (descriptor & 4 ? 4 : 0) === frame.length;
  }
  return false;
}

/** Verifies a block's frame and decompresses it. */
export function openFrame(zstd: Zstd, block: Block, bytes: Uint8Array): Buffer {
  const problem = (what: string) => damaged(`the block at byte ${block.offset} of pack ${block.pack.digest} ${what}`);
  if (sha256(bytes) !== block.digest) throw problem("does not match its SHA-256");
  const frame = asBuffer(bytes);
  let contents: Buffer | undefined;
  try {
    if (isOneFrame(frame, block.size)) contents = zstd.decompress(frame, block.size);
  } catch {
    // Reported below, in the same words for every zstd implementation.
  }
  if (contents?.length !== block.size) throw problem(`does not decompress to ${block.size} bytes`);
  return contents;
}

/** A chunk's bytes, verified, from the decompressed block. */
export function chunkBytes(contents: Buffer, { id, offset, length }: Omit<Chunk, "block">): Buffer {
  const bytes = contents.subarray(offset, offset + length);
  if (sha256(bytes) !== id) throw damaged(`the chunk ${id} does not match its SHA-256`);
  return bytes;
}
