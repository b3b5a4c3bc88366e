// Says what matters most in a folder that is over its limits. It runs while the agent's processes are frozen.
import { mkdtemp, readdir, rm } from "node:fs/promises";
import { childOf, comparePaths, parentOf, toRaw } from "../../storage/snapshots/format/paths.js";
import type { Ranking } from "../../storage/snapshots/left-out.js";
import { git } from "./git.js";

const MAX_REPOSITORIES = 200;
const TIMEOUT_MS = 60_000;
const LIST_IGNORED = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];

/** What git would ignore in a folder that is no repository, had it been made one. */
async function ignoredWithoutRepository(folder: string, signal: AbortSignal): Promise<string[] | undefined> {
  const gitDirectory = await mkdtemp("/tmp/empty-git-").catch(() => undefined);
  if (!gitDirectory) return undefined;
  try {
    await git(["init", "--quiet", "--template="], { folder, gitDirectory, signal });
    return await git(LIST_IGNORED, { folder, gitDirectory, signal });
  } finally {
    await rm(gitDirectory, { recursive: true, force: true });
  }
}

/** Asks each repository, outermost first. One in an ignored folder is ignored with it, unless it is the `checkout`. */
export async function rankByGit(root: string, repositories: string[], checkout?: string): Promise<Ranking> {
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const tracked: string[] = [];
  const ignored = new Set<string>();
  const isIgnored = (path: string): boolean => path !== "" && (ignored.has(path) || isIgnored(parentOf(path)));
  let asked = 0;
  for (const top of new Set(["", checkout ?? "", ...repositories.toSorted(comparePaths)])) {
    if (top === checkout) ignored.delete(top);
    if (isIgnored(top)) continue;
    if (++asked > MAX_REPOSITORIES) break;
    const folder = `${root}/${top}`;
    const call = { folder, signal };
    const [index, listed] = await Promise.all([git(["ls-files", "-z"], call), git(LIST_IGNORED, call)]);
    const mayHaveNone = top === "" || top === checkout;
    const spare = listed ?? (mayHaveNone ? await ignoredWithoutRepository(folder, signal) : undefined);
    for (const path of index ?? []) tracked.push(childOf(top, path));
    for (const path of spare ?? []) ignored.add(childOf(top, path.replace(/\/$/, "")));
  }
  return { essential: checkout ? [`${checkout}/.git`] : [], tracked, ignored: [...ignored] };
}

/** A harness cannot go on without its transcripts. It can without what lies beside them, such as tools' long results. */
export async function rankTranscripts(root: string): Promise<Ranking> {
  const paths = await readdir(root, { recursive: true }).catch(() => []);
  return { essential: paths.filter((path) => path.endsWith(".jsonl")).map(toRaw), tracked: [], ignored: [] };
}
