// What differs between two snapshots, as git would see it. It reads the snapshots and runs nothing from them.
import { buffer } from "node:stream/consumers";
import { setImmediate as breathe } from "node:timers/promises";
import { createContext, Script } from "node:vm";
import { codeOf, TidemarkError } from "../../platform/errors.js";
import { childOf, toRaw, toText } from "../../storage/snapshots/format/paths.js";
import type { SnapshotReader } from "../../storage/snapshots/reader.js";
import type { Entry } from "../../storage/snapshots/types.js";
import { indexedPaths } from "./git-index.js";
import { IgnoreRules } from "./ignore-rules.js";

const MAX_IGNORE_BYTES = 2 * 1024 * 1024;
/** For the indexes' own bytes and the paths that they expand to, together. */
const MAX_INDEX_BYTES = 256 * 1024 * 1024;
const MAX_CHANGED_FILES = 50_000;
const MAX_CHANGED_BYTES = 512 * 1024 * 1024;
const SLICE_MS = 10;
const STUCK_MS = 2000;

/** Git's own folder, in each spelling that `git apply` refuses. */
const GIT_FOLDER = /(^|[/\\])(\.git|git~1)[ .]*([/\\:]|$)/i;

export interface Change {
  /** Relative to the top of the comparison. */
  path: string;
  before: Entry | undefined;
  after: Entry | undefined;
}

export function gitMode({ type, mode }: Entry): string {
  if (type === "symlink") return "120000";
  return mode & 0o100 ? "100755" : "100644";
}

function tooLarge(what: string): TidemarkError {
  return new TidemarkError(
    "PatchTooLarge",
    "too-large",
    `No patch can be made: ${what}. Download the archive instead.`,
  );
}

const guard = { script: new Script("slice()"), context: createContext() };

/** Visits items in short slices, since an agent chose them. Only `vm` can stop a pattern that backtracks without end. */
async function inSlices<T>(items: Iterable<T>, signal: AbortSignal, visit: (item: T) => void): Promise<void> {
  const iterator = items[Symbol.iterator]();
  const slice = (): boolean => {
    for (const until = performance.now() + SLICE_MS; performance.now() < until; ) {
      const { done, value } = iterator.next();
      if (done) return false;
      visit(value);
    }
    return true;
  };
  try {
    while (guard.script.runInContext(Object.assign(guard.context, { slice }), { timeout: STUCK_MS })) {
      await breathe();
      signal.throwIfAborted();
    }
  } catch (error) {
    throw codeOf(error) === "ERR_SCRIPT_EXECUTION_TIMEOUT"
      ? tooLarge("an ignore pattern takes too long to match")
      : error;
  } finally {
    guard.context.slice = undefined;
  }
}

/** The files and links beneath `top` that git would have in a tree, or would offer to add. */
async function readTree(reader: SnapshotReader, top: string, signal: AbortSignal): Promise<Map<string, Entry>> {
  const prefix = top && `${top}/`;
  const files = new Map<string, Entry>();
  const special: { folder: string; isIndex: boolean; entry: Entry }[] = [];
  for await (const entry of reader.walk()) {
    if (entry.type === "directory" || !entry.path.startsWith(prefix)) continue;
    const path = entry.path.slice(prefix.length);
    if (!GIT_FOLDER.test(path)) files.set(path, entry);
    const [, folder = "", name] = /^(.*\/)?(\.gitignore|\.git\/info\/exclude|\.git\/index)$/s.exec(path) ?? [];
    if (name && entry.type === "file") special.push({ folder, isIndex: name === ".git/index", entry });
  }

  const rules = new IgnoreRules();
  const tracked = new Set<string>();
  const left = { ignore: MAX_IGNORE_BYTES, index: MAX_INDEX_BYTES };
  const spend = (kind: keyof typeof left, bytes: number): void => {
    left[kind] -= bytes;
    if (left[kind] < 0) throw tooLarge(`its git ${kind} files are over the limit of ${kind === "index" ? 256 : 2} MiB`);
  };
  // The walk meets a folder's .git before its .gitignore, which is the order of their strength.
  for (const { folder, isIndex, entry } of special) {
    spend(isIndex ? "index" : "ignore", entry.size);
    const content = await buffer(reader.read(entry.path));
    if (!isIndex) {
      rules.add(folder, content.toString());
      continue;
    }
    await inSlices(indexedPaths(content), signal, ({ path: raw, isSubmodule }) => {
      spend("index", raw.length);
      const path = toText(toRaw(folder) + raw);
      if (isSubmodule) rules.addSubmodule(`${path}/`);
      else if (files.has(path)) tracked.add(path);
    });
  }
  // A file in the index counts, even where a rule would leave it out.
  await inSlices(files.keys(), signal, (path) => !tracked.has(path) && rules.ignores(path) && files.delete(path));
  return files;
}

export interface Comparison {
  /** Absent when everything is new. */
  from: SnapshotReader | undefined;
  to: SnapshotReader;
  /** The folder of both snapshots that paths start from. */
  top: string;
  /** Paths that are no part of the work. */
  omit?: RegExp;
  /** Whether `to` lacks this path, from the top of its snapshot, only because it could not be stored. */
  skipped?: (path: string) => boolean;
  signal: AbortSignal;
}

export async function findChanges({ from, to, top, omit, skipped, signal }: Comparison): Promise<Change[]> {
  const [old, current] = await Promise.all([from && readTree(from, top, signal), readTree(to, top, signal)]);
  const changes: Change[] = [];
  let bytes = 0;
  await inSlices(new Set([...(old?.keys() ?? []), ...current.keys()]), signal, (path) => {
    const [before, after] = [old?.get(path), current.get(path)];
    if (before && after && before.fingerprint === after.fingerprint && gitMode(before) === gitMode(after)) return;
    if (omit?.test(path) || (!after && skipped?.(childOf(top, path)))) return;
    bytes += (before?.size ?? 0) + (after?.size ?? 0);
    if (changes.push({ path, before, after }) <= MAX_CHANGED_FILES && bytes <= MAX_CHANGED_BYTES) return;
    throw tooLarge(`the changes pass the limit of 50,000 files or 512 MiB at ${path}`);
  });
  return changes;
}
