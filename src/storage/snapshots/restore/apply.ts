import { linkSync, renameSync, rmdirSync, unlinkSync } from "node:fs";
import { codeOf, TidemarkError } from "../../../platform/errors.js";
import { fsPath, isFolder, modeOf, mtimeOf, onDisk, statOf } from "../disk/item.js";
import { DENIED } from "../disk/lister.js";
import type { FolderAccess } from "../disk/permissions.js";
import type { Scan } from "../disk/scan.js";
import { parentOf, quote } from "../format/paths.js";
import { findEntry, type Tree } from "../tree/tree.js";
import { setModeAndTime, setTime } from "./metadata.js";
import type { Plan } from "./plan.js";
import type { Stage } from "./stage.js";

/** The system cannot name a longer path, so a skipped entry that has one stays. */
const SYSTEM_PATH_MAX = 4095;

interface ApplyOptions {
  root: string;
  tree: Tree;
  found: Scan;
  plan: Plan;
  stage: Stage;
  access: FolderAccess;
}

/** Swaps the staged entries in. Everything has been verified by now, so only the file system can make this fail. */
export function applyPlan({ root, tree, found, plan, stage, access }: ApplyOptions): void {
  const writable = new Set<string>();
  const change = (path: string): string | Buffer => {
    const parent = parentOf(path);
    if (!writable.has(parent)) access.grant(parent, "write");
    writable.add(parent);
    return onDisk(root, path);
  };
  const exists = (path: string) => statOf(onDisk(root, path));
  let discarded = 0;
  const discard = (path: string) => {
    const stat = exists(path);
    if (stat?.isDirectory()) access.grant(path, "write");
    if (stat) renameSync(change(path), fsPath(`${stage.path}/discarded-${discarded++}`));
  };

  for (const { path, reason } of found.skipped)
    if (reason !== DENIED && root.length + path.length < SYSTEM_PATH_MAX) discard(path);
  for (const item of plan.remove.toReversed()) {
    try {
      (isFolder(item) ? rmdirSync : unlinkSync)(change(item.path));
    } catch (error) {
      // A folder that is not empty now holds excluded files, which are not ours to remove.
      if (codeOf(error) !== "ENOTEMPTY" && codeOf(error) !== "ENOENT") throw error;
    }
  }
  // Excluded entries give way only where the snapshot needs their path.
  for (const { entry } of stage.tops) discard(entry.path);
  const created = new Set(stage.tops.map(({ entry }) => entry.path));
  for (const { entry } of plan.links) if (!hasAncestorIn(created, entry.path)) discard(entry.path);

  for (const { entry, staged } of stage.tops) {
    if (exists(entry.path)) throw nameClash(entry.path);
    renameSync(fsPath(staged), change(entry.path));
  }
  for (const { entry, first } of plan.links) linkSync(onDisk(root, first.path), change(entry.path));
  for (const entry of plan.adjust) setModeAndTime(onDisk(root, entry.path), entry);

  access.revoke((path) => !path || findEntry(tree.entries, path) !== undefined);
  // Deepest first, since a folder's mode may shut the way to those inside it.
  for (let i = tree.entries.length - 1; i >= 0; i--) {
    const entry = tree.entries[i];
    if (entry?.type !== "directory") continue;
    const stat = exists(entry.path);
    if (!stat?.isDirectory()) throw nameClash(entry.path);
    if (modeOf(stat) !== entry.mode) setModeAndTime(onDisk(root, entry.path), entry);
    else if (mtimeOf(stat) !== entry.mtime) setTime(onDisk(root, entry.path), entry.mtime);
  }
}

function hasAncestorIn(folders: ReadonlySet<string>, path: string): boolean {
  for (let parent = parentOf(path); parent; parent = parentOf(parent)) if (folders.has(parent)) return true;
  return false;
}

function nameClash(path: string): TidemarkError {
  return new TidemarkError(
    "RestoreFailed",
    "failed",
    `Cannot restore ${quote(path)}: this file system treats it as the same name as another entry. Use a case-sensitive one.`,
  );
}
