import { readlinkSync } from "node:fs";
import { codeOf } from "../../errors.js";
import { hasVanished, type Item, inodeOf, modeOf, mtimeOf, onDisk, typeOf } from "../disk/item.js";
import { DENIED } from "../disk/lister.js";
import type { Scan } from "../disk/scan.js";
import { type Chunk, type EntryType, NO_CHUNKS, sameContents, type TreeEntry } from "../format/model.js";
import { findEntry } from "../tree/tree.js";
import type { SkippedEntry } from "../types.js";
import type { Contents } from "./contents.js";

/** Turns the items of a scan into the rows of a file list. A row that has not changed is the parent's own object. */
export class EntryList {
  readonly skipped: SkippedEntry[];
  readonly #root: string;
  readonly #items: readonly Item[];
  readonly #before: readonly TreeEntry[];
  /** For each file with several names in the folder, the item with the first of them. */
  readonly #firstLinks = new Map<Item, Item>();
  #retired: ReadonlySet<string> = new Set();

  constructor(root: string, scan: Scan, before: readonly TreeEntry[]) {
    this.#root = root;
    this.#items = scan.items;
    this.#before = before;
    this.skipped = [...scan.skipped];
    const byInode = new Map<string, Item>();
    for (const item of scan.items) {
      if (item.nlink < 2 || typeOf(item) !== "file") continue;
      const inode = inodeOf(root, item);
      const first = byInode.get(inode);
      if (first) this.#firstLinks.set(first, first).set(item, first);
      else byInode.set(inode, item);
    }
  }

  /** Whether the stats alone show that the folder differs from the parent. */
  differs(): boolean {
    if (this.#items.length !== this.#before.length) return true;
    return this.#items.some((item, index) => {
      const old = this.#before[index] as TreeEntry;
      return !item.entry && (item.path !== old.path || !looksLike(item, old));
    });
  }

  /** The files whose contents are unknown or lie in a retired pack. */
  filesToRead(retired: ReadonlySet<string>): Item[] {
    this.#retired = retired;
    return this.#items.filter((item) => {
      if (item.entry && this.#isKept(item.entry.chunks)) return false;
      return typeOf(item) === "file" && item.size > 0 && (this.#firstLinks.get(item) ?? item) === item;
    });
  }

  /** One row for each item, or none for one that could not be read. */
  build(contents: ReadonlyMap<Item, Contents>): (TreeEntry | undefined)[] {
    const hasLinks = this.#firstLinks.size > 0;
    const firstRows = new Map<Item, TreeEntry>();
    return this.#items.map((item) => {
      const first = hasLinks ? this.#firstLinks.get(item) : undefined;
      const { entry } = item;
      if (entry && !first && !entry.link && this.#isKept(entry.chunks)) return entry;
      const source = first ?? item;
      const chunks = firstRows.get(source)?.chunks ?? contents.get(source) ?? source.entry?.chunks ?? NO_CHUNKS;
      if (chunks === "denied") this.skipped.push({ path: item.path, reason: DENIED });
      const row = typeof chunks === "string" ? undefined : this.#describe(item, chunks, first?.path ?? "");
      if (row && first === item) firstRows.set(item, row);
      return row;
    });
  }

  #isKept(chunks: readonly Chunk[]): boolean {
    return this.#retired.size === 0 || !chunks.some(({ block }) => block && this.#retired.has(block.pack.digest));
  }

  #describe(item: Item, read: readonly Chunk[], link: string): TreeEntry | undefined {
    const { path } = item;
    const type = typeOf(item) as EntryType;
    const target = type === "symlink" ? this.#readTarget(path) : "";
    if (target === undefined) return undefined;
    const old = item.entry ?? findEntry(this.#before, path);
    const reused = old?.type === type && this.#isKept(old.chunks) && sameContents(old.chunks, read) ? old : undefined;
    if (reused && looksLike(item, reused) && reused.link === link && reused.target === target) return reused;
    const chunks = reused?.chunks ?? read;
    let size = 0;
    for (const chunk of chunks) size += chunk.length;
    const sparse = item.blocks * 512 + 4096 <= size;
    return { path, type, mode: modeOf(item), mtime: mtimeOf(item), size, chunks, sparse, link, target };
  }

  #readTarget(path: string): string | undefined {
    try {
      return readlinkSync(onDisk(this.#root, path), "latin1");
    } catch (error) {
      if (hasVanished(error) || codeOf(error) === "EINVAL") return undefined;
      throw error;
    }
  }
}

/** Whether an item has an entry's type, mode, time and size. */
export function looksLike(item: Item, entry: TreeEntry): boolean {
  const sameSize = entry.type !== "file" || entry.size === item.size;
  return typeOf(item) === entry.type && sameSize && modeOf(item) === entry.mode && mtimeOf(item) === entry.mtime;
}
