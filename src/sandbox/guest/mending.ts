// Makes a checkout usable again before a turn. No process of the agent's is running then.
import { randomBytes } from "node:crypto";
import { chmodSync, lstatSync, mkdirSync, readdirSync, renameSync, type Stats } from "node:fs";
import { fsPath } from "../../storage/snapshots/disk/item.js";
import { SnapshotFolder } from "../../storage/snapshots/folder.js";
import { childOf, parentOf, toRaw, toText } from "../../storage/snapshots/format/paths.js";
import { OVER_LIMIT, wasSkipped } from "../../storage/snapshots/left-out.js";
import { removeTree } from "../../storage/snapshots/restore/remove.js";
import type { PackSource, Snapshot } from "../../storage/snapshots/types.js";
import { git } from "./git.js";
import { PATHS, type PutBack } from "./protocol.js";

const TIMEOUT_MS = 5 * 60_000;

const statOf = (path: string): Stats | undefined => lstatSync(fsPath(path), { throwIfNoEntry: false });
const namesIn = (folder: string): string[] => readdirSync(fsPath(folder), "latin1");

/** Whether it is a folder, which can then be entered, written and moved. */
export function openFolder(path: string): boolean {
  const stat = statOf(path);
  if (!stat?.isDirectory()) return false;
  if ((stat.mode & 0o700) !== 0o700) chmodSync(fsPath(path), stat.mode | 0o700);
  return true;
}

function move(from: string, to: string): void {
  openFolder(from);
  renameSync(fsPath(from), fsPath(to));
}

function fillGaps(from: string, to: string): void {
  if (!statOf(to)) move(from, to);
  else if (openFolder(from) && openFolder(to)) {
    for (const name of namesIn(from)) fillGaps(`${from}/${name}`, `${to}/${name}`);
  }
}

/** Moves what is in the way to a new folder beside the checkout, and returns where it is now. */
function setAside(path: string, name: string): string {
  let number = 1;
  while (statOf(`${PATHS.workspace}/set-aside-${number}`)) number++;
  const folder = `${PATHS.workspace}/set-aside-${number}`;
  mkdirSync(folder);
  move(path, `${folder}/${name}`);
  return `${folder}/${name}`;
}

/** Puts back the folder `checkout` of an earlier workspace. It overwrites nothing. */
export async function putBackCheckout(intact: Snapshot, checkout: string, source: PackSource): Promise<PutBack> {
  openFolder(PATHS.workspace);
  // No capture stores a folder of this name.
  const stage = `${PATHS.workspace}/.tidemark-restore-${randomBytes(8).toString("hex")}`;
  const [from, to] = [`${stage}/${checkout}`, `${PATHS.workspace}/${checkout}`];
  try {
    const staged = new SnapshotFolder(stage);
    await staged.restore(intact, { source }).finally(() => staged.close());
    openFolder(stage);
    openFolder(from);
    const isFolder = openFolder(to);
    const [inTheWay, name] = isFolder ? [`${to}/.git`, "git"] : [to, checkout];
    const aside = statOf(inTheWay) ? setAside(inTheWay, name) : null;
    // In a work tree that is mostly there, a missing file was deleted on purpose.
    const names = namesIn(from).filter((one) => one !== ".git");
    const whole = !isFolder || names.filter((one) => statOf(`${to}/${one}`)).length * 2 < names.length;
    if (whole) fillGaps(from, to);
    else move(`${from}/.git`, `${to}/.git`);
    return { whole, aside };
  } finally {
    removeTree(stage);
  }
}

function repositoryOf(path: string): string | undefined {
  for (let folder = parentOf(path); ; folder = parentOf(folder)) {
    if (statOf(`${PATHS.workspace}/${childOf(folder, ".git")}`)) return folder;
    if (folder === "") return undefined;
  }
}

/**
 * Checks out the tracked files that are missing because the workspace's snapshot had no room for them. The agent would
 * find them deleted, and might commit that. Returns their paths.
 */
export async function checkOutLeftOut(workspace: Snapshot): Promise<string[]> {
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const leftOut = workspace.skipped
    .filter(({ reason }) => reason === OVER_LIMIT.tracked)
    .map(({ path }) => toRaw(path));
  const wasLeftOut = wasSkipped(workspace);
  const done: string[] = [];
  for (const top of new Set(leftOut.flatMap((path) => repositoryOf(path) ?? []))) {
    const folder = `${PATHS.workspace}/${top}`;
    const deleted = (await git(["ls-files", "-z", "--deleted"], { folder, signal })) ?? [];
    const paths = deleted.filter((path) => wasLeftOut(toText(childOf(top, path))));
    await git(["checkout-index", "-z", "--stdin"], { folder, paths, signal });
    for (const path of paths) if (statOf(`${folder}/${path}`)) done.push(toText(childOf(top, path)));
  }
  return done;
}
