import { closeSync, readSync } from "node:fs";
import { sha256 } from "../../../platform/sha256.js";
import { hasVanished, isDenied, onDisk } from "../disk/item.js";
import { openToRead } from "../disk/permissions.js";
import { type Frame, sealFrame } from "../format/frame.js";
import { isAllZeros } from "../format/zeros.js";
import { type Compress, loadCompress } from "../format/zstd.js";
import { chunkEnd, maxChunkBytes, minChunkBytes } from "./chunker.js";
import { includesId } from "./known-chunks.js";

/** The most that one job reads. A larger file takes several jobs. */
export const JOB_BYTES = 12 * 1024 * 1024;
const BLOCK_BYTES = 2 * 1024 * 1024;

const ZEROS = -1;
export const KNOWN = -2;

interface ReadRequest {
  root: string;
  /** Joined by NUL. */
  paths: string;
  sizes: number[];
  /** Where to start in the file, when there is only one. */
  offset: number;
  /** Whether to accept a file that no longer has the given size, reading at most that much. */
  anySize: boolean;
  knownIds: Uint8Array;
}

export type ReadProblem = "vanished" | "denied" | "resized";

/** Chunks are in columns, which cross threads several times faster than objects. */
export interface ReadResult {
  /** For each file, its number of chunks or why it was not read. */
  files: (number | ReadProblem)[];
  ids: string[];
  lengths: number[];
  /** An index into `frames`, or `ZEROS` or `KNOWN`. */
  frameIndexes: number[];
  offsets: number[];
  frames: Frame[];
  /** Where the next job starts, when the file has more. */
  next: number | undefined;
}

let scratch: Buffer | undefined;

/** Reads files, cuts them into chunks, and compresses the chunks that are not stored yet. */
export async function readFiles(request: ReadRequest): Promise<ReadResult> {
  const compress = await loadCompress();
  scratch ??= Buffer.allocUnsafeSlow(JOB_BYTES + 1);
  const buffer = scratch;
  const result: ReadResult = {
    files: [],
    ids: [],
    lengths: [],
    frameIndexes: [],
    offsets: [],
    frames: [],
    next: undefined,
  };
  let position = 0;
  for (const [index, path] of request.paths.split("\0").entries()) {
    const size = request.sizes[index] as number;
    const wanted = Math.min(size - request.offset, JOB_BYTES);
    const read = readInto(onDisk(request.root, path), buffer, position, wanted, request.offset);
    const more = request.offset + wanted < size;
    if (typeof read === "string" || (!request.anySize && read !== wanted + (more ? 1 : 0))) {
      result.files.push(typeof read === "string" ? read : "resized");
      continue;
    }
    const end = position + Math.min(read, wanted);
    const min = minChunkBytes(size);
    const continues = more && read > wanted;
    // A boundary near the end of a partial read could depend on bytes that were not read.
    const stop = continues ? end - maxChunkBytes(min) : end;
    const before = result.ids.length;
    while (position < stop) {
      const cut = chunkEnd(buffer, position, end, min);
      result.ids.push(isAllZeros(buffer, position, cut) ? "" : sha256(buffer.subarray(position, cut)));
      result.lengths.push(cut - position);
      position = cut;
    }
    result.files.push(result.ids.length - before);
    if (continues) result.next = request.offset + position;
  }
  storeChunks(compress, buffer, request.knownIds, result);
  return result;
}

/** Asks for one byte more than `length`, which shows whether the file has grown without another system call. */
function readInto(
  path: string | Buffer,
  buffer: Buffer,
  position: number,
  length: number,
  offset: number,
): number | ReadProblem {
  let fd: number | undefined;
  try {
    fd = openToRead(path);
    let total = 0;
    for (;;) {
      const read = readSync(fd, buffer, position + total, length + 1 - total, offset + total);
      total += read;
      if (read === 0 || total >= length) return total;
    }
  } catch (error) {
    if (hasVanished(error)) return "vanished";
    if (isDenied(error)) return "denied";
    throw error;
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

/** Moves the chunks to be stored together at the start of the buffer, and compresses them in blocks. */
function storeChunks(compress: Compress, buffer: Buffer, knownIds: Uint8Array, result: ReadResult): void {
  const { ids, lengths, frameIndexes, offsets, frames } = result;
  const known = ids.map((id) => id !== "" && includesId(knownIds, id));
  const bytesWhere = (test: (i: number) => unknown) => lengths.reduce((sum, n, i) => (test(i) ? sum + n : sum), 0);
  // Leaving out a few stray matches would save little, and make the block differ from the same block of other threads.
  const useKnown = 16 * bytesWhere((i) => known[i]) >= bytesWhere((i) => ids[i]);
  const firstWithId = new Map<string, number>();
  let from = 0;
  let blockStart = 0;
  let blockEnd = 0;
  const seal = () => {
    if (blockEnd > blockStart) frames.push(sealFrame(compress, buffer.subarray(blockStart, blockEnd)));
    blockStart = blockEnd;
  };
  for (let i = 0; i < ids.length; i++) {
    const id = ids[i] as string;
    const length = lengths[i] as number;
    const first = firstWithId.get(id);
    if (id === "" || (useKnown && known[i])) {
      frameIndexes.push(id === "" ? ZEROS : KNOWN);
      offsets.push(0);
    } else if (first !== undefined) {
      frameIndexes.push(frameIndexes[first] as number);
      offsets.push(offsets[first] as number);
    } else {
      if (blockEnd - blockStart >= BLOCK_BYTES) seal();
      firstWithId.set(id, i);
      frameIndexes.push(frames.length);
      offsets.push(blockEnd - blockStart);
      if (blockEnd !== from) buffer.copyWithin(blockEnd, from, from + length);
      blockEnd += length;
    }
    from += length;
  }
  seal();
}
