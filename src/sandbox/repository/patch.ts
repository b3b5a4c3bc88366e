import { mkdir, mkdtemp, rm } from "node:fs/promises";
import { join } from "node:path";
import { toRaw } from "../../storage/snapshots/format/paths.js";
import type { SnapshotReader } from "../../storage/snapshots/reader.js";
import type { Part } from "../../storage/snapshots/types.js";
import { type Change, type Comparison, findChanges, gitMode } from "./changes.js";
import { git, streamGit } from "./git.js";

function quote(path: string): string {
  return `"${toRaw(path).replace(/[^\w./-]/g, (byte) => `\\${byte.charCodeAt(0).toString(8).padStart(3, "0")}`)}"`;
}

/** One side of the changes as a commit, in the language of `git fast-import`. */
async function* commit(
  side: "before" | "after",
  changes: Change[],
  reader: SnapshotReader | undefined,
): AsyncGenerator<Uint8Array | string> {
  yield `commit refs/${side}\ncommitter a <a> 0 +0000\ndata 0\n`;
  const parts = changes.flatMap(({ path, [side]: entry }): Part[] => {
    if (!entry) return [];
    const link = entry.target === undefined ? undefined : toRaw(entry.target);
    const header = `M ${gitMode(entry)} inline ${quote(path)}\ndata ${link?.length ?? entry.size}\n`;
    return [{ raw: header }, link === undefined ? { file: entry.path } : { raw: link }, { raw: "\n" }];
  });
  if (reader) yield* reader.concatenate(parts);
}

/**
 * A diff that `git apply` accepts. The changed files go as bytes into a new bare repository, so no path of an agent's is
 * ever written on the host, and none of its configuration, attributes or hooks is read.
 */
export async function* makePatch(comparison: Comparison, scratch: string): AsyncGenerator<Uint8Array> {
  const { from, to, signal } = comparison;
  const changes = await findChanges(comparison);
  if (changes.length === 0) return;
  await mkdir(scratch, { recursive: true, mode: 0o700 });
  const options = { cwd: await mkdtemp(join(scratch, "patch-")), signal };
  async function* input(): AsyncGenerator<Uint8Array | string> {
    yield* commit("before", changes, from);
    yield* commit("after", changes, to);
    yield "done\n";
  }
  try {
    await git(["init", "--quiet", "--bare", "--template="], options);
    await git(["fast-import", "--quiet", "--done"], { ...options, input: input() });
    yield* streamGit(
      ["diff-tree", "-r", "--patch", "--binary", "--find-renames", "refs/before", "refs/after"],
      options,
    );
  } finally {
    await rm(options.cwd, { recursive: true, force: true });
  }
}
