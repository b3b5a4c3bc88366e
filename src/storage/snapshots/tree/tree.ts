import { blockKey, type Child, type Page, rootBlock, type TreeEntry } from "../format/model.js";
import { PackReader } from "../format/pack-reader.js";
import { assertAscends } from "../format/page-decoder.js";
import { floorIndex } from "../format/paths.js";
import type { ParsedSnapshot } from "../format/snapshot-shape.js";
import type { PackSource } from "../types.js";
import { inGroups } from "../workers/in-parallel.js";
import { GROUP_WEIGHT, PageLoader, pageWeight } from "./page-loader.js";
import { assertWithin, LeafSequence } from "./totals.js";

/** A snapshot with its whole file list in memory. */
export interface Tree {
  snapshot: ParsedSnapshot;
  entries: readonly TreeEntry[];
  /** The pages of each level in order, leaves first. */
  levels: readonly (readonly Page[])[];
}

export function findEntry(entries: readonly TreeEntry[], path: string): TreeEntry | undefined {
  const entry = entries[floorIndex(entries, path, (row) => row.path)];
  return entry?.path === path ? entry : undefined;
}

/** Loads a file list one level at a time, which takes few reads. Pages that `similar` has are not fetched. */
export async function loadTree(snapshot: ParsedSnapshot, source: PackSource, similar?: Tree): Promise<Tree> {
  const known = new Map(similar?.levels.flat().map((page) => [blockKey(page.block), page]));
  const loader = new PageLoader(new PackReader(snapshot, source), { get: (key) => known.get(key) });
  const sequence = new LeafSequence(snapshot);
  const entries: TreeEntry[] = [];
  const levels: Page[][] = [];
  let below: Child[] = [];
  const accept = (page: Page) => {
    levels[page.level] ??= [];
    levels[page.level]?.push(page);
    if (page.level === 0) sequence.add(page.entries);
    else assertAscends(below.at(-1)?.first ?? "", page.first);
    entries.push(...page.entries);
    below.push(...page.children);
    assertWithin({ entries: below.length, bytes: 0 }, snapshot);
  };

  const top = rootBlock(snapshot.root);
  if (top) accept(await loader.loadOne(top));
  for (let level = levels.length - 1; level > 0; level--) {
    const children = below;
    below = [];
    for (const group of inGroups(children, 8 * GROUP_WEIGHT, pageWeight)) {
      for (const page of await loader.loadChildren(level, group)) accept(page);
    }
  }
  sequence.end();
  return { snapshot, entries, levels };
}
