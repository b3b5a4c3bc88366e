import { damaged, NO_CHUNKS, type Page, rootBlock, type TreeEntry } from "../format/model.js";
import { assertAscends } from "../format/page-decoder.js";
import { childOf, comparePaths, floorIndex, isBeneath, parentOf, quote } from "../format/paths.js";
import type { ParsedSnapshot } from "../format/snapshot-shape.js";
import { GROUP_WEIGHT, type PageLoader, pageWeight } from "../tree/page-loader.js";
import { assertWithin, LeafSequence } from "../tree/totals.js";
import { findEntry } from "../tree/tree.js";
import { inGroups } from "../workers/in-parallel.js";

/** Whether a page that holds the paths from `first` up to, but not including, `bound` is needed. */
type Wanted = (first: string, bound: string | undefined) => boolean;

/** Looks things up in a file list that may be hostile, loading only the pages that it needs. */
export class FileList {
  readonly #snapshot: ParsedSnapshot;
  readonly #loader: PageLoader;

  constructor(snapshot: ParsedSnapshot, loader: PageLoader) {
    this.#snapshot = snapshot;
    this.#loader = loader;
  }

  async find(path: string): Promise<TreeEntry | undefined> {
    if (path === "") {
      const { mode, mtime } = this.#snapshot.root;
      return { path, type: "directory", mode, mtime, size: 0, chunks: NO_CHUNKS, sparse: false, link: "", target: "" };
    }
    let leaf = await this.#leafFor(path);
    const entry = findEntry(leaf?.entries ?? [], path);
    if (!leaf || !entry) return undefined;
    assertWithin({ entries: 1, bytes: entry.size }, this.#snapshot);
    // A page has checked the parents that it holds. The others are in pages before it.
    for (let parent = parentOf(path); parent; parent = parentOf(parent)) {
      if (!leaf || comparePaths(parent, leaf.first) < 0) leaf = await this.#leafFor(parent);
      if (findEntry(leaf?.entries ?? [], parent)?.type !== "directory") {
        throw damaged(`${quote(path)} is beneath ${quote(parent)}, which is not a folder`);
      }
    }
    return entry;
  }

  /** The entries directly in a folder whose names come after `after`. */
  async *children(folder: string, after: string): AsyncGenerator<TreeEntry> {
    const start = after ? childOf(folder, after) : folder;
    /** The entry of the folder that a path is beneath, if it is that deep. */
    const holder = (path: string) => {
      const end = isBeneath(path, folder) ? path.indexOf("/", folder.length + 1) : -1;
      return end < 0 ? undefined : path.slice(0, end);
    };
    const wanted: Wanted = (first, bound) => {
      if (bound !== undefined && comparePaths(bound, start) <= 0) return false;
      if (comparePaths(first, folder) > 0 && !isBeneath(first, folder)) return false;
      const within = holder(first);
      return within === undefined || bound === undefined || within !== holder(bound);
    };
    let seen = 0;
    for await (const entries of this.#leaves(wanted)) {
      seen += entries.length;
      assertWithin({ entries: seen, bytes: 0 }, this.#snapshot);
      for (const entry of entries)
        if (parentOf(entry.path) === folder && comparePaths(entry.path, start) > 0) yield entry;
    }
  }

  /** Every entry in order, a page at a time. */
  async *all(): AsyncGenerator<readonly TreeEntry[]> {
    const sequence = new LeafSequence(this.#snapshot);
    for await (const entries of this.#leaves(() => true)) {
      sequence.add(entries);
      yield entries;
    }
    sequence.end();
  }

  async #leafFor(path: string): Promise<Page | undefined> {
    let page = await this.#top();
    let bound: string | undefined;
    while (page && page.level > 0) {
      const index = floorIndex(page.children, path, (child) => child.first);
      bound = page.children[index + 1]?.first ?? bound;
      [page] = await this.#loader.loadChildren(page.level, page.children.slice(Math.max(0, index), index + 1));
      if (page) assertEndsBefore(page, bound);
    }
    return page;
  }

  async *#leaves(wanted: Wanted): AsyncGenerator<readonly TreeEntry[]> {
    const top = await this.#top();
    if (top) yield* this.#leavesOf(top, undefined, wanted);
  }

  async *#leavesOf(page: Page, end: string | undefined, wanted: Wanted): AsyncGenerator<readonly TreeEntry[]> {
    assertEndsBefore(page, end);
    if (page.level === 0) yield page.entries;
    const children = page.children
      .map((child, i) => ({ ...child, bound: page.children[i + 1]?.first ?? end }))
      .filter(({ first, bound }) => wanted(first, bound));
    for (const group of inGroups(children, GROUP_WEIGHT, pageWeight)) {
      const pages = await this.#loader.loadChildren(page.level, group);
      for (const [i, child] of pages.entries()) yield* this.#leavesOf(child, group[i]?.bound, wanted);
    }
  }

  async #top(): Promise<Page | undefined> {
    const block = rootBlock(this.#snapshot.root);
    return block && this.#loader.loadOne(block);
  }
}

function assertEndsBefore(page: Page, bound: string | undefined): void {
  if (bound !== undefined) assertAscends(page.entries.at(-1)?.path ?? page.children.at(-1)?.first ?? "", bound);
}
