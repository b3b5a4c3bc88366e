// The parts of a scan that any thread can do. Paths cross as one string and stats as one array, which clone quickly.
import { lstatSync } from "node:fs";
import { isAscii } from "../format/paths.js";
import type { SkippedEntry } from "../types.js";
import { encodeStats, fsPath, type Item, isFolder, isUnchanged } from "./item.js";
import { isLocked, Lister, type Place } from "./lister.js";

const ITEMS_PER_JOB = 1000;
const QUIETLY = { throwIfNoEntry: false } as const;

/** Returns the indexes of the absolute paths whose stat is no longer the given one. */
export function findChanged({ paths, fields }: { paths: string; fields: Float64Array }): number[] {
  const ascii = isAscii(paths);
  const changed: number[] = [];
  const list = paths.split("\0");
  for (let i = 0; i < list.length; i++) {
    const path = list[i] as string;
    try {
      const stat = lstatSync(ascii ? path : fsPath(path), QUIETLY);
      if (!stat || !isUnchanged(stat, fields, i)) changed.push(i);
    } catch {
      // The scan looks at a changed path again, and deals with the error then.
      changed.push(i);
    }
  }
  return changed;
}

interface ListedFolders {
  folders: { path: string; count: number; skipped: SkippedEntry[] }[];
  paths: string;
  fields: Float64Array;
  /** Folders that are left for another job. */
  unvisited: string[];
  /** Folders that may need to be unlocked first. */
  locked: string[];
}

/** Lists folders and those beneath them, until it has done a fair share of work. */
export function listFolders({ place, folders }: { place: Place; folders: string[] }): ListedFolders {
  const lister = new Lister(place);
  const unvisited = [...folders];
  const locked: string[] = [];
  const listed: ListedFolders["folders"] = [];
  const found: Item[] = [];
  while (unvisited.length > 0 && found.length < ITEMS_PER_JOB) {
    const path = unvisited.pop() as string;
    const { items, skipped } = lister.list(path);
    listed.push({ path, count: items.length, skipped });
    for (const item of items) {
      found.push(item);
      if (isFolder(item)) (isLocked(item) ? locked : unvisited).push(item.path);
    }
  }
  return {
    folders: listed,
    paths: found.map((item) => item.path).join("\0"),
    fields: encodeStats(found),
    unvisited,
    locked,
  };
}
