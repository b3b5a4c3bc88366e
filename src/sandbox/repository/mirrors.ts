import { mkdir, readdir, rename, rm, stat, utimes } from "node:fs/promises";
import { join } from "node:path";
import { isOutOfSpace } from "../../platform/disk-room.js";
import { TidemarkError } from "../../platform/errors.js";
import { abortable } from "../../platform/lifecycle/latch.js";
import { sha256 } from "../../platform/sha256.js";
import { GitFailed, type GitOptions, git } from "./git.js";
import { isPublished } from "./published.js";
import { isBranchName } from "./url.js";

interface Remote {
  url: string;
  /** How many commits of history to fetch. All of them when absent. */
  depth: number | undefined;
  credential: GitOptions["credential"];
}

/** With neither, the remote's default branch. */
export interface Revision {
  branch?: string;
  commit?: string;
}

export interface Fetched {
  /** The mirror, which holds the commit. */
  path: string;
  branch: string | null;
  commit: string;
}

/** A mirror gets this ending before it is removed, so that a crash never leaves half of one in use. */
const EVICTED = ".evicted";

function hash(text: string): string {
  return sha256(text).slice(0, 32);
}

function explain(error: unknown, { url, credential }: Remote, { branch, commit }: Revision): unknown {
  if (!(error instanceof GitFailed) || isOutOfSpace(error)) return error;
  const failure = (name: string, message: string): TidemarkError => new TidemarkError(name, "failed", message);
  if (/couldn't find remote ref|not our ref|unadvertised object/i.test(error.stderr)) {
    return failure("RevisionNotFound", `${url} has no ${commit ? `commit ${commit}` : `branch ${branch}`}.`);
  }
  if (/returned error: 30\d/.test(error.stderr)) {
    return failure(
      "RepositoryMoved",
      `${url} answers with a redirect, which is not followed. Configure the URL that it leads to.`,
    );
  }
  if (
    !/could not read Username|Authentication failed|returned error: 40[13]|repository .*not found/i.test(error.stderr)
  ) {
    return failure("RepositoryUnreachable", `Cannot fetch ${url}. ${error.stderr}`);
  }
  const advice = credential
    ? "Check the URL, and that GITHUB_READ_TOKEN, or the agent's token, can read this repository's contents."
    : "If it is private, set GITHUB_READ_TOKEN for the server to a token that can read its contents. " +
      "GITHUB_TOKEN is never used. For a host other than github.com, name the variable in repository.tokenVariable.";
  return failure("RepositoryDenied", `${url} refused to be cloned, or does not exist. ${advice}`);
}

/** A bare copy of each repository on this host, so that a new thread fetches only what is new. No sandbox sees them. */
export class Mirrors {
  /** By path, for the mirrors that are in use: the last call that is waiting for each. */
  readonly #turns = new Map<string, Promise<unknown>>();

  constructor(private readonly directory: string) {}

  /** Brings the revision into the mirror, and keeps others from changing the mirror until `use` is done. */
  fetch<T>(remote: Remote, revision: Revision, signal: AbortSignal, use: (fetched: Fetched) => Promise<T>): Promise<T> {
    const path = join(this.directory, hash(`${remote.url} ${remote.depth}`));
    const turn = this.#inTurn(path, async () => {
      const fetched = await this.#update(path, remote, revision, signal).catch((error) => {
        throw explain(error, remote, revision);
      });
      return use(fetched);
    });
    return abortable(turn, signal);
  }

  /** Throws unless the commit is the repository's own, and not a fork's or a pull request's. */
  async requirePublished(remote: Remote, commit: string, signal: AbortSignal): Promise<void> {
    const { url, credential } = remote;
    const options = { cwd: join(this.directory, hash(`${url} history`)), signal, credential };
    const turn = this.#inTurn(options.cwd, () => openMirror(options).then(() => isPublished(url, commit, options)));
    if (await abortable(turn, signal).catch((error) => Promise.reject(explain(error, remote, { commit })))) return;
    const message = `${url} has no commit ${commit} on any of its branches or tags. To work on a fork's commit, push it to a branch there.`;
    throw new TidemarkError("RevisionNotFound", "failed", message);
  }

  /** Removes the mirror that has been idle for longest. Resolves with whether there was one. */
  async evict(): Promise<boolean> {
    const paths = (await readdir(this.directory).catch(() => [])).map((name) => join(this.directory, name));
    const used = await Promise.all(paths.map(async (path) => ({ path, at: (await stat(path)).mtimeMs })));
    const path = used.sort((a, b) => a.at - b.at).find((mirror) => !this.#turns.has(mirror.path))?.path;
    if (!path) return false;
    const doomed = path.endsWith(EVICTED) ? path : `${path}${EVICTED}`;
    await this.#inTurn(path, async () => {
      if (doomed !== path) await rm(doomed, { recursive: true, force: true }).then(() => rename(path, doomed));
      await rm(doomed, { recursive: true, force: true });
    });
    return true;
  }

  #inTurn<T>(path: string, work: () => Promise<T>): Promise<T> {
    const turn = (this.#turns.get(path) ?? Promise.resolve()).then(work);
    const leave = (): boolean => this.#turns.get(path) === over && this.#turns.delete(path);
    const over: Promise<unknown> = turn.then(leave, leave);
    this.#turns.set(path, over);
    return turn;
  }

  async #update(
    path: string,
    { url, depth, credential }: Remote,
    revision: Revision,
    signal: AbortSignal,
  ): Promise<Fetched> {
    const options = { cwd: path, signal, credential };
    await openMirror(options);
    const branch = revision.commit ? null : (revision.branch ?? (await defaultBranch(url, options)));
    // Git fetches a commit that the mirror has without asking the remote, which must still agree to this caller.
    if (revision.commit) await git(["ls-remote", "--", url, "HEAD"], options);
    const source = revision.commit ?? `refs/heads/${branch}`;
    // Under their own names, a branch `a` that was once fetched would be in the way of a later `a/b`.
    const ref = `refs/fetched/${hash(source)}`;
    await git(["fetch", "--quiet", ...depthArguments(depth), "--", url, `+${source}:${ref}`], options);
    const commit = await git(["rev-parse", ref], options);
    if ((await git(["cat-file", "-t", commit], options)) === "commit") return { path, branch, commit };
    throw new TidemarkError("RevisionNotFound", "failed", `${commit} in ${url} is not a commit.`);
  }
}

async function openMirror(options: GitOptions): Promise<void> {
  const path = options.cwd;
  await mkdir(path, { recursive: true, mode: 0o700 });
  // Only this process uses the mirror, one fetch at a time, so these were left by a git that was killed or had no room.
  const left = (await readdir(path, { recursive: true })).filter((name) =>
    /\.lock$|\/tmp_(pack|idx|obj)_\w+$/.test(name),
  );
  await Promise.all(left.map((name) => rm(join(path, name))));
  await utimes(path, new Date(), new Date());
  await git(["init", "--quiet", "--bare", "--template="], options);
}

export function depthArguments(depth: number | undefined): string[] {
  return depth === undefined ? ["--update-shallow"] : [`--depth=${depth}`];
}

async function defaultBranch(url: string, options: GitOptions): Promise<string> {
  const listing = await git(["ls-remote", "--symref", "--", url, "HEAD"], options);
  const [, branch = ""] = /^ref: refs\/heads\/(\S+)\tHEAD\n\w/.exec(listing) ?? [];
  if (isBranchName(branch)) return branch;
  throw new TidemarkError(
    "RevisionNotFound",
    "failed",
    `${url} has no default branch. It may be empty. Set repository.branch.`,
  );
}
