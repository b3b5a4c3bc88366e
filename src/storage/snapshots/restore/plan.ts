import { readlinkSync } from "node:fs";
import { looksLike } from "../capture/entries.js";
import { type Item, inodeOf, onDisk, typeOf } from "../disk/item.js";
import type { Scan } from "../disk/scan.js";
import { canShareInode, sameContents, type TreeEntry } from "../format/model.js";
import type { Shift } from "../workers/crew.js";
import { inGroups } from "../workers/in-parallel.js";

const COMPARE_JOB_BYTES = 4 * 1024 * 1024;

/** The difference between a folder and a snapshot. Every list is in the order of the file list. */
export interface Plan {
  /** Entries to make afresh. */
  create: TreeEntry[];
  /** Hard links to make, each to a file that is kept or created. */
  links: { entry: TreeEntry; first: TreeEntry }[];
  /** Files and symbolic links that lack only the right mode or time. */
  adjust: TreeEntry[];
  /** Items that do not stay. */
  remove: Item[];
}

export async function planRestore(
  root: string,
  found: Scan,
  entries: readonly TreeEntry[],
  shift: Shift,
): Promise<Plan> {
  const existing = new Map(found.items.map((item) => [item.path, item]));
  const identical = await findIdenticalFiles(root, existing, entries, shift);
  const plan: Plan = { create: [], links: [], adjust: [], remove: [] };
  const kept = new Set<Item>();
  const firstLinks = new Map<string, TreeEntry>();
  /** The entry that each kept file with several names stands for. */
  const inodeOwners = new Map<string, TreeEntry>();

  const canKeep = (item: Item, entry: TreeEntry): boolean => {
    if (typeOf(item) !== entry.type) return false;
    if (entry.type === "directory") return true;
    if (
      entry.type === "file" ? !identical.has(item) : readlinkSync(onDisk(root, item.path), "latin1") !== entry.target
    ) {
      return false;
    }
    if (item.nlink < 2) return true;
    // Adjusting this file would change its other names too, and those may be outside the folder.
    const inode = inodeOf(root, item);
    if (!looksLike(item, entry) || inodeOwners.has(inode)) return false;
    inodeOwners.set(inode, entry);
    return true;
  };

  for (const entry of entries) {
    const item = existing.get(entry.path);
    const first = firstLinks.get(entry.link);
    if (entry.link === entry.path) firstLinks.set(entry.path, entry);
    if (first && canShareInode(first, entry)) {
      if (item && inodeOwners.get(inodeOf(root, item)) === first) kept.add(item);
      else plan.links.push({ entry, first });
    } else if (item && canKeep(item, entry)) {
      kept.add(item);
      if (entry.type !== "directory" && !looksLike(item, entry)) plan.adjust.push(entry);
    } else {
      plan.create.push(entry);
    }
  }
  plan.remove = found.items.filter((item) => !kept.has(item));
  return plan;
}

/** The files that already hold the right bytes. Those that the stat cache cannot vouch for are read. */
async function findIdenticalFiles(
  root: string,
  existing: ReadonlyMap<string, Item>,
  entries: readonly TreeEntry[],
  shift: Shift,
): Promise<Set<Item>> {
  const identical = new Set<Item>();
  const unknown: TreeEntry[] = [];
  for (const entry of entries) {
    const item = existing.get(entry.path);
    if (entry.type !== "file" || !item || typeOf(item) !== "file" || item.size !== entry.size) continue;
    if (!item.entry) unknown.push(entry);
    else if (sameContents(item.entry.chunks, entry.chunks)) identical.add(item);
  }
  const compare = async (group: TreeEntry[]) => {
    const answers = await shift.run("compareFiles", () => ({
      root,
      files: group.map(({ path, chunks }) => ({ path, chunks: chunks.map(({ id, length }) => ({ id, length })) })),
    }));
    for (const [i, { path }] of group.entries()) if (answers[i]) identical.add(existing.get(path) as Item);
  };
  await Promise.all(
    Array.from(
      inGroups(unknown, COMPARE_JOB_BYTES, (entry) => entry.size + 4096),
      compare,
    ),
  );
  return identical;
}
