import { MAX_PACK_BYTES } from "../types.js";
import { ByteReader } from "./bytes.js";
import {
  type Block,
  type Child,
  type Chunk,
  damaged,
  isValidBlockSize,
  MAX_BLOCK_BYTES,
  MAX_LEVEL,
  MAX_MTIME_SECONDS,
  MAX_PAGE_ROWS,
  MAX_PATH_BYTES,
  MAX_TARGET_BYTES,
  MIN_CHUNK_BYTES,
  NO_CHUNKS,
  type PackName,
  type Page,
  type TreeEntry,
} from "./model.js";
import { ENTRY_TYPES, LINKED, SPARSE } from "./page-encoder.js";
import { comparePaths, isBeneath, isValidPath, parentOf, quote } from "./paths.js";

/** Bounds what one page can make a reader allocate. */
const MAX_PAGE_CHUNKS = 2 ** 17;

export type Neighbour = Pick<TreeEntry, "path" | "type">;

/** What comes before the first entry. */
export const ROOT_NEIGHBOUR: Neighbour = { path: "", type: "directory" };

/**
 * Refuses an entry that cannot come straight after `previous`. When every such pair holds, the whole list is sorted
 * and each entry's parent is a folder in it, so pages can be checked one at a time.
 */
export function assertFollows(previous: Neighbour, path: string): void {
  assertAscends(previous.path, path);
  const parent = parentOf(path);
  if (parent === previous.path ? previous.type !== "directory" : !isBeneath(previous.path, parent)) {
    throw damaged(`${quote(path)} is beneath ${quote(parent)}, which is not a folder`);
  }
}

export function assertAscends(previous: string, path: string): void {
  const order = comparePaths(previous, path);
  if (order >= 0) throw damaged(`${quote(path)} is ${order ? "out of order" : "listed twice"}`);
}

class PageDecoder {
  readonly #input: ByteReader;
  readonly #blocks: Block[] = [];
  readonly #path = Buffer.allocUnsafe(MAX_PATH_BYTES);
  #pathLength = 0;
  #blocksUsed = 0;
  #chunksLeft = MAX_PAGE_CHUNKS;

  constructor(bytes: Buffer) {
    this.#input = new ByteReader(bytes);
  }

  page(block: Block, frame: Uint8Array): Page {
    const level = this.#input.number(MAX_LEVEL, "a level");
    this.#tables(block.pack);
    const entries: TreeEntry[] = [];
    const children: Child[] = [];
    for (let rows = this.#input.number(MAX_PAGE_ROWS, "a row count"); rows > 0; rows--) {
      const path = this.#nextPath();
      if (level === 0) {
        const previous = entries.at(-1);
        if (previous) assertFollows(previous, path);
        entries.push(this.#entry(path));
      } else {
        assertAscends(children.at(-1)?.first ?? "", path);
        const child = this.#block();
        if (!child) throw damaged("the file list names a page with no block");
        children.push({ first: path, block: child });
      }
    }
    const first = entries[0]?.path ?? children[0]?.first;
    if (first === undefined) throw damaged("a page of the file list is empty");
    if (this.#input.remaining > 0 || this.#blocksUsed < this.#blocks.length) {
      throw damaged("a page of the file list holds more than its rows use");
    }
    return { first, block, level, entries, children, frame };
  }

  #tables(home: PackName): void {
    const input = this.#input;
    const packs = [home];
    for (let n = input.number(MAX_PAGE_CHUNKS, "a pack count"); n > 0; n--) packs.push({ digest: input.digest() });
    let packsUsed = 0;
    for (let n = input.number(MAX_PAGE_CHUNKS, "a block count"); n > 0; n--) {
      const index = input.number(Math.min(packs.length - 1, packsUsed + 1), "a pack number");
      packsUsed = Math.max(packsUsed, index);
      const offset = input.number(MAX_PACK_BYTES, "a block offset");
      const length = input.number(MAX_PACK_BYTES - offset, "a block length");
      const size = input.number(MAX_BLOCK_BYTES, "a block size");
      if (!isValidBlockSize(length, size)) throw damaged("the file list has a block size out of range");
      this.#blocks.push({ pack: packs[index] as PackName, offset, length, size, digest: input.digest() });
    }
    if (packsUsed < packs.length - 1) throw damaged("a page of the file list names a pack that it does not use");
  }

  #nextPath(): string {
    const shared = this.#input.number(this.#pathLength, "a path prefix");
    this.#pathLength = this.#input.stringInto(this.#path, shared, "a path length");
    const path = this.#path.toString("latin1", 0, this.#pathLength);
    if (!isValidPath(path)) throw damaged(`the file list has the unsafe path ${quote(path)}`);
    return path;
  }

  #block(): Block | undefined {
    const index = this.#input.number(Math.min(this.#blocks.length, this.#blocksUsed + 1), "a block number");
    this.#blocksUsed = Math.max(this.#blocksUsed, index);
    return index ? this.#blocks[index - 1] : undefined;
  }

  #entry(path: string): TreeEntry {
    const input = this.#input;
    const flags = input.number(15, "flags");
    const type = ENTRY_TYPES[flags & 3];
    if (!type || (type !== "file" && flags > 3)) throw damaged(`${quote(path)} has an unknown type`);
    const mode = input.number(0o7777, "a mode");
    const zigzag = input.number(2 * MAX_MTIME_SECONDS, "a time");
    const mtime = (zigzag % 2 ? -(zigzag + 1) / 2 : zigzag / 2) * 1e6 + input.number(999_999, "a time");
    const target = type === "symlink" ? input.string(MAX_TARGET_BYTES, "a link target") : "";
    if (type === "symlink" && (!target || target.includes("\0"))) throw damaged(`${quote(path)} has no valid target`);
    const link = flags & LINKED ? input.string(MAX_PATH_BYTES, "a hard link") : "";
    if (flags & LINKED && !isValidPath(link)) throw damaged(`${quote(path)} has no valid hard link`);
    const chunks = type === "file" ? this.#chunks(path) : NO_CHUNKS;
    let size = 0;
    for (const chunk of chunks) size += chunk.length;
    return { path, type, mode, mtime, size, chunks, sparse: (flags & SPARSE) !== 0, link, target };
  }

  #chunks(path: string): Chunk[] {
    const input = this.#input;
    const count = input.number(this.#chunksLeft, "a chunk count");
    this.#chunksLeft -= count;
    const chunks = new Array<Chunk>(count);
    for (let i = 0; i < count; i++) {
      const length = input.number(MAX_BLOCK_BYTES, "a chunk length");
      if (length < (i + 1 < count ? MIN_CHUNK_BYTES : 1)) throw damaged(`${quote(path)} has too short a chunk`);
      const block = this.#block();
      const offset = block ? input.number(block.size - length, "a chunk offset") : 0;
      chunks[i] = { id: block ? input.digest() : "", length, block, offset };
    }
    return chunks;
  }
}

/** Parses a page, and checks all that can be told from it alone. */
export function decodePage(bytes: Buffer, block: Block, frame: Uint8Array): Page {
  return new PageDecoder(bytes).page(block, frame);
}
