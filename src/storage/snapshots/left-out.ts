// What a capture and its caller tell each other about a folder that is over its limits.
import { DENIED } from "./disk/lister.js";
import { isBeneath } from "./format/paths.js";
import type { SkippedEntry, Snapshot } from "./types.js";

/** The reasons under which a snapshot lists what did not fit. */
export const OVER_LIMIT = {
  tracked: "over the limit, tracked by git",
  other: "over the limit",
  ignored: "over the limit, ignored by git",
} as const;

export function isOverLimit({ reason }: SkippedEntry): boolean {
  return reason.startsWith(OVER_LIMIT.other);
}

/** Whether more tracked files may have been left out than the snapshot has room to list. They are listed first. */
export function hidesTracked({ skipped, skippedCount }: Snapshot): boolean {
  return skippedCount > skipped.length && skipped.at(-1)?.reason === OVER_LIMIT.tracked;
}

/** Tells whether a path that a snapshot lacks may have been in the folder all the same. */
export function wasSkipped(snapshot: Snapshot): (path: string) => boolean {
  if (hidesTracked(snapshot)) return () => true;
  // A socket in a file's place does mean that the file has gone.
  const tops = snapshot.skipped.filter((entry) => isOverLimit(entry) || entry.reason === DENIED);
  return (path) => tops.some((top) => path === top.path || isBeneath(path, top.path));
}

/** What to keep first and what last. Paths are raw, and whatever is not named comes between `tracked` and `ignored`. */
export interface Ranking {
  /** A folder stands for all that it holds. */
  essential: string[];
  tracked: string[];
  /** A folder stands for all that it holds. */
  ignored: string[];
}

/** Ranks the contents of a folder, given the folders in it that hold a `.git`. */
export type Rank = (repositories: string[]) => Promise<Ranking>;

export const MAX_NAMED = 10;

export interface Omission {
  /** The largest of the `count` paths. One is a file, a whole folder, or with `inPart` many entries of a folder. */
  largest: { path: string; bytes: number; entries: number; inPart: boolean }[];
  count: number;
}

export interface LeftOut {
  /** The limits that the folder is over. */
  limits: ("maxBytes" | "maxEntries" | "oneFile")[];
  ignored: Omission;
  others: Omission;
  /** False when the parent lacked all of `others` too, and none of them has changed since the given time. */
  isNew: boolean;
}
