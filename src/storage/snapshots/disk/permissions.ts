import { accessSync, chmodSync, closeSync, constants, fchmodSync, lstatSync, openSync } from "node:fs";
import { comparePaths } from "../format/paths.js";
import { hasVanished, isDenied, onDisk } from "./item.js";

const { O_RDONLY, O_NOFOLLOW, O_NONBLOCK, R_OK, W_OK, X_OK } = constants;

/** Never follows a link, and never waits on a FIFO that has taken a file's place. */
const READ_FLAGS = O_RDONLY | O_NOFOLLOW | O_NONBLOCK;

/** Opens a file, also one that its owner made unreadable. The mode is put back at once. */
export function openToRead(path: string | Buffer): number {
  try {
    return openSync(path, READ_FLAGS);
  } catch (error) {
    if (!isDenied(error)) throw error;
    const stat = lstatSync(path);
    if (!stat.isFile() || stat.uid !== process.geteuid?.() || stat.mode & 0o400) throw error;
    chmodSync(path, stat.mode | 0o400);
    let fd: number | undefined;
    try {
      fd = openSync(path, READ_FLAGS);
      fchmodSync(fd, stat.mode);
      return fd;
    } catch (second) {
      if (fd !== undefined) closeSync(fd);
      chmodSync(path, stat.mode);
      throw second;
    }
  }
}

/** Lends the owner access to folders whose modes deny it, and puts the modes back. */
export class FolderAccess {
  readonly #root: string;
  readonly #original = new Map<string, { mode: number; ino: number; dev: number }>();

  constructor(root: string) {
    this.#root = root;
  }

  /** Does nothing for a folder of another user's: whatever needs the access then fails and says so. */
  grant(path: string, need: "read" | "write"): void {
    const folder = onDisk(this.#root, path);
    try {
      accessSync(folder, R_OK | X_OK | (need === "write" ? W_OK : 0));
    } catch (error) {
      if (!isDenied(error)) return;
      const stat = lstatSync(folder);
      if (!stat.isDirectory() || stat.uid !== process.geteuid?.()) return;
      if (!this.#original.has(path)) this.#original.set(path, stat);
      chmodSync(folder, stat.mode | (need === "write" ? 0o700 : 0o500));
    }
  }

  /** Puts modes back, deepest first. The caller sets the modes of those that it makes an exception of. */
  revoke(except: (path: string) => boolean = () => false): void {
    const lent = [...this.#original].sort(([a], [b]) => comparePaths(b, a));
    this.#original.clear();
    for (const [path, { mode, ino, dev }] of lent) {
      if (except(path)) continue;
      try {
        const folder = onDisk(this.#root, path);
        const stat = lstatSync(folder);
        // The path may lead somewhere else by now, even through a link.
        if (stat.isDirectory() && stat.ino === ino && stat.dev === dev) chmodSync(folder, mode);
      } catch (error) {
        if (!hasVanished(error)) throw error;
      }
    }
  }
}
