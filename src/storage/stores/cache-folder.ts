import { lstat, mkdir, open, readdir, rename, rm, utimes, writeFile } from "node:fs/promises";
import { join } from "node:path";
import pLimit from "p-limit";
import { onceDone } from "../../platform/lifecycle/once-done.js";
import { sha256, sha256OffThread } from "../../platform/sha256.js";
import type { ByteRange } from "./checkpoint-store.js";
import { MAX_OBJECT_BYTES } from "./contract.js";

// A copy is a row of frames, each a checksum and then a block, so that a span is checked without reading the rest.
const BLOCK_BYTES = 64 * 1024;
const CHECKSUM_BYTES = 32;
const FRAME_BYTES = CHECKSUM_BYTES + BLOCK_BYTES;
/** The least that a file takes on disk. Counting it also bounds the number of copies. */
const MIN_FILE_BYTES = 4096;
const BUSY_SECONDS = 2;
const OWN_FILE = /^[0-9a-f]{64}\.(copy|partial)$/;

/** Local copies of objects, within a size limit. The least recently used go first. Other files are left alone. */
export class CacheFolder {
  /** The bytes that each file takes, least recently used first. Modification times carry that order over a restart. */
  readonly #files = new Map<string, number>();
  /** Changes are made one at a time, so that the limit holds at every moment. */
  readonly #changes = pLimit(1);
  #bytes = 0;
  #lastUse = 0;
  readonly load: () => Promise<void> = onceDone(() => this.#scan());

  constructor(
    readonly directory: string,
    readonly maxBytes: number,
  ) {}

  canHold(size: number): boolean {
    return size > 0 && footprint(fileSizeFor(size)) <= this.maxBytes;
  }

  /** `undefined` when there is no intact copy of the span. */
  async read(key: string, range: ByteRange | undefined): Promise<Uint8Array | undefined> {
    await this.load();
    const name = fileNameOf(key);
    if (!this.#files.has(name)) return undefined;
    const bytes = await readFrames(join(this.directory, name), key, range).catch(() => undefined);
    if (bytes) await this.#markUsed(name);
    return bytes;
  }

  /** Nothing is flushed: a copy that a power cut tears fails its checksums. */
  async write(key: string, bytes: Uint8Array): Promise<void> {
    await this.load();
    const name = fileNameOf(key);
    const contents = await toFrames(key, bytes);
    const size = footprint(contents.length);
    const partial = join(this.directory, name.replace(".copy", ".partial"));
    await this.#changes(async () => {
      await this.#drop(name);
      await this.#shrinkTo(this.maxBytes - size);
      try {
        await mkdir(this.directory, { recursive: true, mode: 0o700 });
        await writeFile(partial, contents, { mode: 0o600 });
        await rename(partial, join(this.directory, name));
      } catch (error) {
        await rm(partial, { force: true });
        throw error;
      }
      this.#files.set(name, size);
      this.#bytes += size;
      await this.#markUsed(name);
    });
  }

  async remove(key: string): Promise<void> {
    await this.load();
    const name = fileNameOf(key);
    await this.#changes(() => this.#drop(name));
  }

  /** Unless it is urgent, it spares a cache that is being read, since a restore would download each copy many times. */
  async evict(urgent: boolean): Promise<boolean> {
    const [oldest] = this.#files.keys();
    if (!oldest || (!urgent && Date.now() / 1000 - this.#lastUse < BUSY_SECONDS)) return false;
    await this.#changes(() => this.#drop(oldest));
    return true;
  }

  async #scan(): Promise<void> {
    await mkdir(this.directory, { recursive: true, mode: 0o700 });
    const found: { name: string; size: number; used: number }[] = [];
    for (const name of (await readdir(this.directory)).filter((entry) => OWN_FILE.test(entry))) {
      const path = join(this.directory, name);
      if (name.endsWith(".partial")) await rm(path, { force: true });
      const stats = await lstat(path).catch(() => undefined);
      if (stats?.isFile()) found.push({ name, size: footprint(stats.size), used: stats.mtimeMs });
    }
    this.#files.clear();
    for (const { name, size } of found.sort((a, b) => a.used - b.used)) this.#files.set(name, size);
    this.#bytes = found.reduce((sum, { size }) => sum + size, 0);
    await this.#shrinkTo(this.maxBytes);
  }

  async #markUsed(name: string): Promise<void> {
    const size = this.#files.get(name);
    if (size === undefined) return;
    this.#files.delete(name);
    this.#files.set(name, size);
    // Finer than the clock, so that uses within one millisecond keep their order.
    this.#lastUse = Math.max(Date.now() / 1000, this.#lastUse + 1e-5);
    await utimes(join(this.directory, name), this.#lastUse, this.#lastUse).catch(() => {});
  }

  async #shrinkTo(bytes: number): Promise<void> {
    for (const name of this.#files.keys()) {
      if (this.#bytes <= bytes) return;
      await this.#drop(name);
    }
  }

  async #drop(name: string): Promise<void> {
    const size = this.#files.get(name);
    if (size === undefined) return;
    await rm(join(this.directory, name), { force: true });
    this.#files.delete(name);
    this.#bytes -= size;
  }
}

function fileNameOf(key: string): string {
  return `${sha256(key)}.copy`;
}

function fileSizeFor(size: number): number {
  return size + Math.ceil(size / BLOCK_BYTES) * CHECKSUM_BYTES;
}

function footprint(fileSize: number): number {
  return Math.max(fileSize, MIN_FILE_BYTES);
}

/** Covers the block's place too, so that a swapped, shifted or shortened file fails. */
async function checksumOf(key: string, size: number, index: number, block: Uint8Array): Promise<Buffer> {
  return Buffer.from(await sha256OffThread(Buffer.concat([Buffer.from(`${key} ${size} ${index}\n`), block])), "hex");
}

async function toFrames(key: string, bytes: Uint8Array): Promise<Buffer> {
  const frames = Buffer.alloc(fileSizeFor(bytes.length));
  for (let index = 0; index * BLOCK_BYTES < bytes.length; index++) {
    const block = bytes.subarray(index * BLOCK_BYTES, (index + 1) * BLOCK_BYTES);
    frames.set(await checksumOf(key, bytes.length, index, block), index * FRAME_BYTES);
    frames.set(block, index * FRAME_BYTES + CHECKSUM_BYTES);
  }
  return frames;
}

async function readFrames(path: string, key: string, range: ByteRange | undefined): Promise<Uint8Array | undefined> {
  const file = await open(path, "r");
  try {
    const fileSize = (await file.stat()).size;
    const size = fileSize - Math.ceil(fileSize / FRAME_BYTES) * CHECKSUM_BYTES;
    const { offset, length } = range ?? { offset: 0, length: size };
    if (size <= 0 || size > MAX_OBJECT_BYTES || offset + length > size) return undefined;
    const first = Math.floor(offset / BLOCK_BYTES);
    const count = Math.ceil((offset + length) / BLOCK_BYTES) - first;
    const frames = Buffer.alloc(count * FRAME_BYTES);
    const { bytesRead } = await file.read(frames, 0, frames.length, first * FRAME_BYTES);
    const bytes = Buffer.alloc(length);
    for (let each = 0; each < count; each++) {
      const frame = frames.subarray(each * FRAME_BYTES, Math.min((each + 1) * FRAME_BYTES, bytesRead));
      const block = frame.subarray(CHECKSUM_BYTES);
      if (!frame.subarray(0, CHECKSUM_BYTES).equals(await checksumOf(key, size, first + each, block))) return undefined;
      const start = (first + each) * BLOCK_BYTES - offset;
      block.copy(bytes, Math.max(0, start), Math.max(0, -start));
    }
    return bytes;
  } finally {
    await file.close();
  }
}
