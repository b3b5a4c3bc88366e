import { type Frame, sealFrame } from "../../src/storage/snapshots/format/frame.js";
import type { Block, Child, Chunk, TreeEntry } from "../../src/storage/snapshots/format/model.js";
import { PackWriter } from "../../src/storage/snapshots/format/pack-writer.js";
import { encodeBranch, encodeLeaf } from "../../src/storage/snapshots/format/page-encoder.js";
import { loadCompress } from "../../src/storage/snapshots/format/zstd.js";
import type { Snapshot } from "../../src/storage/snapshots/types.js";
import { MemoryPacks } from "./memory-packs.js";
import { digestOf } from "./objects.js";

export const compress = await loadCompress();

export function row(path: string, fields: Partial<TreeEntry> = {}): TreeEntry {
  return {
    path,
    type: "file",
    mode: 0o755,
    mtime: 0,
    size: 0,
    chunks: [],
    sparse: false,
    link: "",
    target: "",
    ...fields,
  };
}

/** Builds a snapshot as a hostile guest could: every digest is right, and nothing else need be. */
export class Forgery {
  readonly packs = new MemoryPacks();
  readonly #writer = new PackWriter(this.packs);
  readonly #totals = { entries: 0, bytes: 0 };

  /** `tamper` gets each page's bytes before they are compressed and hashed. */
  constructor(private readonly tamper: (page: Buffer) => Buffer = (page) => page) {}

  frame(frame: Frame): Block {
    return this.#writer.add(frame);
  }

  chunk(contents: string | Buffer): Chunk {
    const bytes = Buffer.from(contents);
    return { id: digestOf(bytes), length: bytes.length, block: this.frame(sealFrame(compress, bytes)), offset: 0 };
  }

  leaf(...entries: TreeEntry[]): Child {
    this.#totals.entries += entries.length;
    for (const { chunks } of entries) for (const { length } of chunks) this.#totals.bytes += length;
    return this.#page(entries[0]?.path ?? "", encodeLeaf(entries, this.#writer.open));
  }

  branch(level: number, ...children: Child[]): Child {
    return this.#page(children[0]?.first ?? "", encodeBranch(level, children, this.#writer.open));
  }

  async snapshot({ block }: Child, claims: Partial<Snapshot> = {}): Promise<Snapshot> {
    await this.#writer.finish();
    return {
      format: 1,
      root: { mode: 0o755, mtime: 0, page: { ...block, pack: block.pack.digest } },
      packs: [...this.#writer.sizes].map(([digest, size]) => ({ digest, size })),
      ...this.#totals,
      skipped: [],
      skippedCount: 0,
      ...claims,
    };
  }

  #page(first: string, bytes: Buffer): Child {
    return { first, block: this.frame(sealFrame(compress, this.tamper(bytes))) };
  }
}
