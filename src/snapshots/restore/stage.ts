import { randomBytes } from "node:crypto";
import { chmodSync, closeSync, ftruncateSync, lstatSync, lutimesSync, mkdirSync, openSync, symlinkSync } from "node:fs";
import { fsPath } from "../disk/item.js";
import type { Shift } from "../engine/crew.js";
import { inParallel } from "../engine/in-parallel.js";
import { type Block, blockKey, type TreeEntry } from "../format/model.js";
import { PARALLEL_READS, type PackReader, toSpans } from "../format/pack-reader.js";
import { isBeneath } from "../format/paths.js";
import { LocalChunks } from "./local-chunks.js";
import { CREATE_FLAGS, toFsTime, type Write, writeAll, writeSparse } from "./write-jobs.js";

const JOB_CONTENT_BYTES = 2 * 1024 * 1024;

/** The restoring user owns every file, so as root a set-user-ID bit would hand root to whoever wrote the snapshot. */
const FILE_MODE_BITS = process.geteuid?.() === 0 ? 0o1777 : 0o7777;

export function setModeAndTime(
  path: string | Buffer,
  { type, mode, mtime }: Pick<TreeEntry, "type" | "mode" | "mtime">,
): void {
  if (type !== "symlink") chmodSync(path, type === "file" ? mode & FILE_MODE_BITS : mode);
  lutimesSync(path, toFsTime(mtime), toFsTime(mtime));
}

/** A folder, inside the one being restored, in which new entries are assembled and verified. */
export class Stage {
  /** Raw and absolute. */
  readonly path: string;
  /** The staged entries that are not inside a staged folder, each with the path that it waits at. */
  readonly tops: { entry: TreeEntry; staged: string }[] = [];
  readonly #root: string;
  readonly #creatableBits: number;
  readonly #writes = new Map<Block, Write[]>();
  readonly #writesByKey = new Map<string, Write[]>();
  readonly #writesByObject = new Map<Block, Write[]>();
  /** Files that are written in several parts, and get their mode and time afterwards. */
  readonly #unfinished: { entry: TreeEntry; staged: string }[] = [];

  constructor(root: string) {
    this.#root = root;
    this.path = `${root}/.tidemark-restore-${randomBytes(8).toString("hex")}`;
    mkdirSync(fsPath(this.path), 0o777);
    this.#creatableBits = lstatSync(fsPath(this.path)).mode & 0o777;
    chmodSync(fsPath(this.path), 0o700);
  }

  /** Makes the entries, which are in the order of the file list. `older` gives what a path is known to hold now. */
  async fill(
    entries: readonly TreeEntry[],
    { packs, shift, older }: { packs: PackReader; shift: Shift; older(path: string): TreeEntry | undefined },
  ): Promise<void> {
    for (const entry of entries) {
      let top = this.tops.at(-1);
      if (!top || !isBeneath(entry.path, top.entry.path)) {
        top = { entry, staged: `${this.path}/${this.tops.length}` };
        this.tops.push(top);
      }
      this.#prepare(entry, top.staged + entry.path.slice(top.entry.path.length), older);
    }
    await inParallel(toSpans(this.#writes.keys(), JOB_CONTENT_BYTES), PARALLEL_READS, async (span) => {
      const bytes = await packs.read(span);
      const blocks = span.blocks.map((block) => ({ block, writes: this.#writes.get(block) as Write[] }));
      await shift.run("writeBlocks", () => ({
        bytes,
        offset: span.offset,
        blocks,
        creatableBits: this.#creatableBits,
      }));
    });
    for (const { entry, staged } of this.#unfinished) setModeAndTime(fsPath(staged), entry);
  }

  #prepare(entry: TreeEntry, staged: string, older: (path: string) => TreeEntry | undefined): void {
    const only = entry.chunks.length === 1 && !entry.sparse ? entry.chunks[0] : undefined;
    if (only?.block) {
      const { id, offset, length } = only;
      const mode = entry.mode & FILE_MODE_BITS;
      this.#writesTo(only.block).push({
        id,
        offset,
        length,
        path: staged,
        position: -1,
        sparse: false,
        mode,
        mtime: entry.mtime,
      });
    } else if (entry.type === "directory") {
      mkdirSync(fsPath(staged), 0o700);
    } else {
      if (entry.type === "symlink") symlinkSync(fsPath(entry.target), fsPath(staged));
      else this.#prepareParts(entry, staged, older(entry.path));
      this.#unfinished.push({ entry, staged });
    }
  }

  #prepareParts(entry: TreeEntry, staged: string, older: TreeEntry | undefined): void {
    const { sparse } = entry;
    const fd = openSync(fsPath(staged), CREATE_FLAGS, 0o600);
    const local = new LocalChunks(this.#root, older);
    try {
      ftruncateSync(fd, entry.size);
      let position = 0;
      for (const chunk of entry.chunks) {
        const { id, offset, length, block } = chunk;
        const bytes = block ? local.read(chunk) : sparse ? undefined : Buffer.alloc(length);
        if (bytes) (sparse ? writeSparse : writeAll)(fd, bytes, position);
        else if (block)
          this.#writesTo(block).push({ id, offset, length, path: staged, position, sparse, mode: 0, mtime: 0 });
        position += length;
      }
    } finally {
      local.close();
      closeSync(fd);
    }
  }

  /** Each page has its own objects for the blocks that it names. A block is still fetched only once. */
  #writesTo(block: Block): Write[] {
    let writes = this.#writesByObject.get(block);
    if (writes) return writes;
    writes = this.#writesByKey.get(blockKey(block));
    if (!writes) {
      writes = [];
      this.#writesByKey.set(blockKey(block), writes);
      this.#writes.set(block, writes);
    }
    this.#writesByObject.set(block, writes);
    return writes;
  }
}
