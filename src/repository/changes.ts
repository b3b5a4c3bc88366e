// What differs between two snapshots, as git would see it. It reads the snapshots and runs nothing from them.
import { buffer } from "node:stream/consumers";
import { setImmediate as breathe } from "node:timers/promises";
import ignore, { type Ignore } from "ignore";
import { TidemarkError } from "../errors.js";
import { toRaw } from "../snapshots/format/paths.js";
import type { SnapshotReader } from "../snapshots/reader.js";
import type { Entry } from "../snapshots/types.js";
import { indexedPaths } from "./git-index.js";

const MAX_IGNORE_BYTES = 64 * 1024;
const MAX_INDEX_BYTES = 64 * 1024 * 1024;
const MAX_CHANGED_FILES = 50_000;
const MAX_CHANGED_BYTES = 512 * 1024 * 1024;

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

/** The files and links beneath `top` that git would have in a tree, or would offer to add. */
class Side {
  readonly files = new Map<string, Entry>();
  readonly #rules = new Map<string, Ignore[]>();
  readonly #ignoredFolders = new Map<string, boolean>();
  readonly #indexed = new Set<string>();

  static async read(reader: SnapshotReader | undefined, top: string): Promise<Side> {
    const side = new Side();
    const prefix = top && `${top}/`;
    for await (const entry of reader?.walk() ?? []) {
      if (!reader || entry.type === "directory" || !entry.path.startsWith(prefix)) continue;
      const path = entry.path.slice(prefix.length);
      const [, folder = "", special] = /^(.*\/)?(\.gitignore|\.git\/info\/exclude|\.git\/index)$/s.exec(path) ?? [];
      if (!/(^|\/)\.git(\/|$)/i.test(path)) side.files.set(path, entry);
      if (!special || entry.type !== "file") continue;
      const isIndex = special === ".git/index";
      if (entry.size > (isIndex ? MAX_INDEX_BYTES : MAX_IGNORE_BYTES)) continue;
      const content = await buffer(reader.read(entry.path));
      if (isIndex) for (const indexed of indexedPaths(content)) side.#indexed.add(toRaw(folder) + indexed);
      // The walk meets .git before .gitignore, and the later rules win.
      else
        side.#rules.set(folder, [
          ignore({ ignorecase: false, allowRelativePaths: true }).add(content.toString()),
          ...(side.#rules.get(folder) ?? []),
        ]);
    }
    return side;
  }

  /** A file that was added to the index counts, even where a rule would leave it out. */
  ignores(path: string): boolean {
    return !this.#indexed.has(toRaw(path)) && this.#matches(path);
  }

  /** A folder's path ends in a slash. The nearest rule decides, and nothing in an ignored folder can come back. */
  #matches(path: string): boolean {
    const parentOf = (child: string): string => child.slice(0, child.lastIndexOf("/", child.length - 2) + 1);
    const parent = parentOf(path);
    if (parent !== "") {
      if (!this.#ignoredFolders.has(parent)) this.#ignoredFolders.set(parent, this.#matches(parent));
      if (this.#ignoredFolders.get(parent)) return true;
    }
    for (let folder = parent; ; folder = parentOf(folder)) {
      for (const rules of this.#rules.get(folder) ?? []) {
        const { ignored, unignored } = rules.test(path.slice(folder.length));
        if (ignored || unignored) return ignored;
      }
      if (folder === "") return false;
    }
  }
}

/** With no `from`, everything is new. A file that only one side has, and ignores, is left out. */
export async function findChanges(
  from: SnapshotReader | undefined,
  to: SnapshotReader,
  top: string,
): Promise<Change[]> {
  const [old, current] = await Promise.all([Side.read(from, top), Side.read(to, top)]);
  const changes: Change[] = [];
  let bytes = 0;
  let seen = 0;
  for (const path of new Set([...old.files.keys(), ...current.files.keys()])) {
    if (++seen % 500 === 0) await breathe();
    const [before, after] = [old.files.get(path), current.files.get(path)];
    if (before && after && before.fingerprint === after.fingerprint && gitMode(before) === gitMode(after)) continue;
    if ((!before || old.ignores(path)) && (!after || current.ignores(path))) continue;
    bytes += (before?.size ?? 0) + (after?.size ?? 0);
    if (changes.push({ path, before, after }) <= MAX_CHANGED_FILES && bytes <= MAX_CHANGED_BYTES) continue;
    const message = `The changes are over a patch's limit of 50,000 files or 512 MiB, at ${path}. Download the archive instead.`;
    throw new TidemarkError("PatchTooLarge", "too-large", message);
  }
  return changes;
}
