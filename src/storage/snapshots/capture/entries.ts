import { readlinkSync } from "node:fs";
import { codeOf } from "../../../platform/errors.js";
import { hasVanished, type Item, inodeOf, modeOf, mtimeOf, onDisk, typeOf } from "../disk/item.js";
import { DENIED } from "../disk/lister.js";
import type { Scan } from "../disk/scan.js";
import { type Chunk, type EntryType, NO_CHUNKS, sameContents, type TreeEntry } from "../format/model.js";
import { findEntry } from "../tree/tree.js";
import type { SkippedEntry } from "../types.js";
import type { Contents } from "./contents.js";

/**
 * Turns the items of a scan into the rows of a file list. A row that has not changed is the parent's own object.
 * Only the constructor looks at every item: the rest of the work follows what changed.
 */
export class EntryList {
  readonly skipped: SkippedEntry[];
  /** The size of all files: by their stats at first, and by what was read after `build`. */
  bytes = 0;
  readonly #root: string;
  readonly #items: readonly Item[];
  readonly #before: readonly TreeEntry[];
  readonly #rows: (TreeEntry | undefined)[];
  /** The indexes of the rows that may differ from what the stat cache says, ascending. */
  #open: number[] = [];
  /** For each file with several names in the folder, the item with the first of them. */
  readonly #firstLinks = new Map<Item, Item>();
  #retired: ReadonlySet<string> = new Set();

  constructor(root: string, { items, skipped }: Pick<Scan, "items" | "skipped">, before: readonly TreeEntry[]) {
    this.#root = root;
    this.#items = items;
    this.#before = before;
    this.skipped = [...skipped];
    this.#rows = new Array(items.length);
    this.#survey();
    const byInode = new Map<string, Item>();
    for (const item of this.#openItems()) {
      if (item.nlink < 2 || typeOf(item) !== "file") continue;
      const inode = inodeOf(root, item);
      const first = byInode.get(inode);
      if (first) this.#firstLinks.set(first, first).set(item, first);
      else byInode.set(inode, item);
    }
  }

  #survey(): void {
    let bytes = 0;
    for (let index = 0; index < this.#items.length; index++) {
      const item = this.#items[index] as Item;
      const isFile = typeOf(item) === "file";
      this.#rows[index] = item.entry;
      if (isFile) bytes += item.size;
      // Which name of a hard link comes first can change with no change to the file.
      if (!item.entry || (isFile && (item.nlink > 1 || item.entry.link))) this.#open.push(index);
    }
    this.bytes = bytes;
  }

  #openItems(): Item[] {
    return this.#open.map((index) => this.#items[index] as Item);
  }

  /** Whether the stats alone show that the folder differs from the parent. */
  differs(): boolean {
    if (this.#items.length !== this.#before.length) return true;
    return this.#openItems().some((item) => {
      const old = item.entry ?? findEntry(this.#before, item.path);
      return !old || !looksLike(item, old);
    });
  }

  /** The files whose contents are unknown or lie in a retired pack. */
  filesToRead(retired: ReadonlySet<string>): Item[] {
    this.#retired = retired;
    const isUnknown = ({ entry }: Item) => !entry || !this.#isKept(entry.chunks);
    if (retired.size > 0) {
      const open = new Set(this.#open);
      this.#open = [...this.#items.keys()].filter((index) => open.has(index) || isUnknown(this.#items[index] as Item));
    }
    return this.#openItems().filter((item) => {
      return (
        isUnknown(item) && typeOf(item) === "file" && item.size > 0 && (this.#firstLinks.get(item) ?? item) === item
      );
    });
  }

  /** The file list. An item that could not be read has no row in it. */
  build(contents: ReadonlyMap<Item, Contents>): TreeEntry[] {
    const firstRows = new Map<Item, TreeEntry>();
    let complete = true;
    for (const index of this.#open) {
      const item = this.#items[index] as Item;
      const first = this.#firstLinks.get(item);
      const source = first ?? item;
      const chunks = firstRows.get(source)?.chunks ?? contents.get(source) ?? source.entry?.chunks ?? NO_CHUNKS;
      if (chunks === "denied") this.skipped.push({ path: item.path, reason: DENIED });
      const row = typeof chunks === "string" ? undefined : this.#describe(item, chunks, first?.path ?? "");
      if (row && first === item) firstRows.set(item, row);
      if (typeOf(item) === "file") this.bytes += (row?.size ?? 0) - item.size;
      this.#rows[index] = row;
      complete &&= row !== undefined;
    }
    return complete ? (this.#rows as TreeEntry[]) : this.#rows.filter((row) => row !== undefined);
  }

  /** Notes each new row on its item, for the stat cache. Only for when the snapshot is stored. */
  commit(): void {
    for (const index of this.#open) (this.#items[index] as Item).entry = this.#rows[index];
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
