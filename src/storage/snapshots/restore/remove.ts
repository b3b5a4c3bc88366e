import { chmodSync, lstatSync, mkdtempSync, readdirSync, renameSync, rmdirSync, unlinkSync } from "node:fs";
import { fsPath } from "../disk/item.js";

/** Longer paths are moved nearer the top before they are emptied, since the system refuses one past PATH_MAX. */
const MAX_WORKING_LENGTH = 512;

/** Removes a folder and all in it, whatever its modes and depth, following no link. The path is raw and absolute. */
export function removeTree(top: string): void {
  const remove = (path: string): void => {
    const stat = lstatSync(fsPath(path), { throwIfNoEntry: false });
    if (!stat) return;
    if (!stat.isDirectory()) {
      unlinkSync(fsPath(path));
      return;
    }
    if ((stat.mode & 0o700) !== 0o700) chmodSync(fsPath(path), 0o700);
    if (path.length > top.length + MAX_WORKING_LENGTH) {
      const nearer = mkdtempSync(fsPath(`${top}/deep-`) as string, "latin1");
      renameSync(fsPath(path), fsPath(nearer));
      deep.push(nearer);
      return;
    }
    for (const name of readdirSync(fsPath(path), "latin1")) remove(`${path}/${name}`);
    if (path === top) for (let next = deep.pop(); next; next = deep.pop()) remove(next);
    rmdirSync(fsPath(path));
  };
  const deep: string[] = [];
  remove(top);
}
