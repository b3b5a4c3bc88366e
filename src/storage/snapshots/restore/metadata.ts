import { chmodSync, lutimesSync } from "node:fs";
import type { TreeEntry } from "../format/model.js";

const IS_ROOT = process.geteuid?.() === 0;

/** The restoring user owns every file, so as root a set-user-ID bit would hand root to whoever wrote the snapshot. */
export function fileMode(mode: number): number {
  return IS_ROOT ? mode & 0o1777 : mode;
}

/** Microseconds as `utimes` takes them. The quarter survives rounding, and Node reads a negative number as "now". */
export function toFsTime(mtime: number): number | string {
  const magnitude = Math.abs(mtime);
  const micros = magnitude % 1e6;
  const seconds = (magnitude - micros) / 1e6 + (micros + 0.25) / 1e6;
  return mtime < 0 ? String(-seconds) : seconds;
}

export function setTime(path: string | Buffer, mtime: number): void {
  lutimesSync(path, toFsTime(mtime), toFsTime(mtime));
}

export function setModeAndTime(path: string | Buffer, entry: Pick<TreeEntry, "type" | "mode" | "mtime">): void {
  if (entry.type !== "symlink") chmodSync(path, entry.type === "file" ? fileMode(entry.mode) : entry.mode);
  setTime(path, entry.mtime);
}
