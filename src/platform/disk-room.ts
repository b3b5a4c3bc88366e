// How much room a disk has, and when that is too little.
import { statfsSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { messageOf } from "./errors.js";

export const MIB: number = 1024 * 1024;
/** With less than this free, a disk is full: work waits. */
export const FULL_BYTES: number = 32 * MIB;
/** A disk can also run out of files, so each that it can still hold counts as this much. */
const BYTES_PER_FILE = 64 * 1024;

export interface Room {
  /** Tells one disk from another. */
  device: number;
  size: number;
  free: number;
}

/** For a folder that does not exist, the room where it would be made. */
export function roomAt(path: string): Room {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats) return roomAt(dirname(path));
  const { bsize, blocks, bavail, files, ffree } = statfsSync(path);
  // Some file systems have no limit on one or the other, and give a total of 0.
  const free = Math.min(
    blocks > 0 ? bavail * bsize : Number.MAX_SAFE_INTEGER,
    files > 0 ? ffree * BYTES_PER_FILE : Number.MAX_SAFE_INTEGER,
  );
  return { device: stats.dev, size: blocks * bsize, free };
}

export function isFull({ free }: Room): boolean {
  return free < FULL_BYTES;
}

/** Caches give way below a tenth of the disk, but at least 64 MiB and at most 2 GiB. */
export function isLow({ free, size }: Room): boolean {
  return free < Math.min(Math.max(size / 10, 2 * FULL_BYTES), 2048 * MIB);
}

/** Goes by the text, which is all that is left of an error from git or a sandbox. A git server's disk is not ours. */
export function isOutOfSpace(error: unknown): boolean {
  const own = messageOf(error).replace(/remote: .*/g, "");
  return /\b(ENOSPC|EDQUOT):|No space left on device|Disk quota exceeded|Out of diskspace/.test(own);
}
