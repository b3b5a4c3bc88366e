// What the user and the model are told about files that a checkpoint lacks.
import { formatBytes } from "../../../platform/format-bytes.js";
import { type FolderName, PATHS, type PutBack } from "../../../sandbox/guest/protocol.js";
import { MAX_FILE_BYTES } from "../../../storage/snapshots/capture/chunker.js";
import { isOverLimit, type LeftOut, MAX_NAMED, type Omission } from "../../../storage/snapshots/left-out.js";
import { formatCount } from "../../../storage/snapshots/limits.js";
import type { Snapshot, SnapshotLimits } from "../../../storage/snapshots/types.js";
import { CHECKOUT_PATH } from "./pinned-repository.js";

const MAX_SHOWN_CHARACTERS = 200;
const SUBJECTS = { workspace: "The workspace", state: "The conversation", home: "The home folder" } as const;

/** An agent chose the name, so one that could pass for more than a name is quoted. */
function show(folder: FolderName, path: string): string {
  const short = path.length > MAX_SHOWN_CHARACTERS ? `${path.slice(0, MAX_SHOWN_CHARACTERS)}...` : path;
  const full = `${PATHS[folder]}/${short}`;
  return /^[\p{L}\p{N}_./@+=~-]+$/u.test(full) ? full : JSON.stringify(full);
}

function listOf(names: string[], count = names.length): string {
  const shown = names.slice(0, MAX_NAMED);
  return shown.join(", ") + (count > shown.length ? ` and ${formatCount(count - shown.length)} more` : "");
}

function named(folder: FolderName, { largest, count }: Omission): string {
  const sized = largest.map(({ path, bytes, entries, inPart }) => {
    if (inPart) return `${formatCount(entries)} entries of ${show(folder, path)} (${formatBytes(bytes)})`;
    return `${show(folder, path)} (${entries > 1 ? `${formatCount(entries)} entries, ` : ""}${formatBytes(bytes)})`;
  });
  return listOf(sized, count);
}

export function leftOutNotice(folder: FolderName, leftOut: LeftOut, { maxBytes, maxEntries }: SnapshotLimits): string {
  const { ignored, others } = leftOut;
  const limits = {
    maxBytes: `${formatBytes(maxBytes)} (sandbox.maxBytes)`,
    maxEntries: `${formatCount(maxEntries)} entries (sandbox.maxEntries)`,
    oneFile: `${formatBytes(MAX_FILE_BYTES)} for one file`,
  };
  const sentences = [
    `${SUBJECTS[folder]} is over the limit of ${leftOut.limits.map((name) => limits[name]).join(" and ")}.`,
    others.count > 0 && `Left out of the checkpoint: ${named(folder, others)}.`,
    ignored.count > 0 && `Left out of the checkpoint, and ignored by git: ${named(folder, ignored)}.`,
    "Everything else is stored. A later turn may not have what was left out.",
  ];
  return sentences.filter(Boolean).join(" ");
}

export function tooLargeMessage(folder: FolderName, { limits, others }: LeftOut): string {
  const settings = limits.includes("oneFile") ? [] : limits.map((name) => `sandbox.${name}`);
  const raise = settings.length > 0 ? `, or raise ${settings.join(" and ")}` : "";
  return `${SUBJECTS[folder]} is too large. All that fits is stored, without ${named(folder, others)}. Delete or exclude what is not needed${raise}.`;
}

/** About entries that no snapshot can hold, unless the one `before` lacked them too. */
export function unstorableNotice(folder: FolderName, now: Snapshot, before: Snapshot | undefined): string | undefined {
  const known = new Set(before?.skipped.map(({ path }) => path));
  const found = now.skipped.filter((entry) => !isOverLimit(entry) && !known.has(entry.path));
  if (found.length === 0) return undefined;
  const names = listOf(found.map(({ path, reason }) => `${show(folder, path)} (${reason})`));
  return `A checkpoint cannot hold these, so a later turn may not have them: ${names}.`;
}

/** About what a folder lacks now that it has come from the store. */
export function absentNotice(folder: FolderName, { skipped, skippedCount }: Snapshot): string | undefined {
  const names = skipped.filter(isOverLimit).map(({ path }) => show(folder, path));
  if (names.length === 0) return undefined;
  const count = names.length + skippedCount - skipped.length;
  return `The files were restored from a checkpoint that had no room for: ${listOf(names, count)}.`;
}

export function checkedOutNotice(paths: string[], count: number): string {
  const names = paths.map((path) => show("workspace", path));
  return `These tracked files were checked out again from git's index, without their unstaged changes: ${listOf(names, count)}.`;
}

export function putBackNotice({ whole, aside }: PutBack): string {
  const sentences = [
    `The checkout at ${CHECKOUT_PATH} was broken.`,
    whole
      ? "Its .git folder and its missing files were put back from the last checkpoint in which it was intact."
      : "Its .git folder was put back from the last checkpoint in which it was intact, and its work tree is as it was left.",
    aside ? `What was in its place is now at ${aside}.` : "Nothing was overwritten.",
  ];
  return sentences.join(" ");
}
