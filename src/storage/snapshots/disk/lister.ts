import { readdirSync, type Stats } from "node:fs";
import { codeOf } from "../../../platform/errors.js";
import { MAX_NAME_BYTES, MAX_PATH_BYTES } from "../format/model.js";
import { childOf, toText } from "../format/paths.js";
import type { SkippedEntry } from "../types.js";
import { exclusions } from "./exclusions.js";
import { hasVanished, type Item, isDenied, isFolder, onDisk, type Stat, statOf, toItem, typeOf } from "./item.js";

/** The only built-in exclusion: where a restore assembles files, in the top folder. */
export const STAGING_NAME = /^\.tidemark-restore-[0-9a-f]{16}$/;

export const DENIED = "permission denied";
const TOO_LONG = "path too long";

/** The folder that is captured or restored. */
export interface Place {
  /** Its raw absolute path, with no links in it. */
  root: string;
  exclude: readonly string[];
}

/** What one folder holds, in the order of the file list. Paths are raw. */
export interface Listing {
  items: Item[];
  skipped: SkippedEntry[];
}

/** Whether the folder's mode might keep its owner out. */
export function isLocked({ mode }: Stat): boolean {
  return (mode & 0o500) !== 0o500;
}

function specialKind(stat: Stats): string {
  return stat.isSocket() ? "socket" : stat.isFIFO() ? "FIFO" : "device";
}

/** Reads folders, leaving out what is excluded and noting what a snapshot cannot hold. */
export class Lister {
  readonly #root: string;
  readonly #excluded: ((path: string) => boolean) | undefined;

  constructor({ root, exclude }: Place) {
    this.#root = root;
    this.#excluded = exclude.length ? exclusions(exclude) : undefined;
  }

  /** `unchanged` gives the items that need no new stat. */
  list(folder: string, unchanged?: ReadonlyMap<string, Item>): Listing {
    const listing: Listing = { items: [], skipped: [] };
    let names: string[] = [];
    try {
      names = readdirSync(onDisk(this.#root, folder), "latin1").sort();
    } catch (error) {
      if (folder === "" || !(isDenied(error) || hasVanished(error))) throw error;
      if (isDenied(error)) listing.skipped.push({ path: folder, reason: DENIED });
    }
    for (const name of names) {
      if (folder === "" && STAGING_NAME.test(name)) continue;
      const path = childOf(folder, name);
      const item = unchanged?.get(path);
      if (item) listing.items.push(item);
      else if (name.length > MAX_NAME_BYTES || path.length > MAX_PATH_BYTES) this.#skip(listing, path, TOO_LONG);
      else this.add(listing, path);
    }
    return listing;
  }

  /** Adds whatever is at `path` now. */
  add(listing: Listing, path: string): void {
    let stat: Stats | undefined;
    try {
      stat = statOf(onDisk(this.#root, path));
    } catch (error) {
      if (isDenied(error)) this.#skip(listing, path, DENIED);
      else if (codeOf(error) === "ENAMETOOLONG") this.#skip(listing, path, TOO_LONG);
      else if (!hasVanished(error)) throw error;
    }
    if (!stat) return;
    if (!typeOf(stat)) this.#skip(listing, path, specialKind(stat));
    else this.addItem(listing, toItem(path, stat));
  }

  addItem(listing: Listing, item: Item): void {
    if (!this.#excluded?.(toText(isFolder(item) ? `${item.path}/` : item.path))) listing.items.push(item);
  }

  #skip(listing: Listing, path: string, reason: string): void {
    if (!this.#excluded?.(toText(path))) listing.skipped.push({ path, reason });
  }
}
