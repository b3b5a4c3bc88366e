// The first checkout is made on the host, before any agent has touched it, so it can be trusted as a patch's base.
import { existsSync } from "node:fs";
import { mkdir, readdir, realpath, writeFile } from "node:fs/promises";
import { join, posix } from "node:path";
import { pathToFileURL } from "node:url";
import { TidemarkError } from "../../platform/errors.js";
import { abortable } from "../../platform/lifecycle/latch.js";
import { type GitOptions, git } from "./git.js";
import { depthArguments, type Fetched, type Mirrors, type Revision } from "./mirrors.js";
import type { RepositorySettings } from "./settings.js";
import type { CredentialFor } from "./tokens.js";
import { checkRepositoryUrl } from "./url.js";

/** Keeps the pinned commit from being pruned, whatever the agent does to its branches. */
const PINNED_REF = "refs/tidemark/pinned";
/** Files are the same bytes as their blobs, so a diff of two snapshots is the diff that git would make. */
const NO_CONVERSION = "* -text -ident -working-tree-encoding\n";
const MAX_SUBMODULES = 100;

interface CheckedOut {
  branch: string | null;
  commit: string;
  /** Paths are relative to the checkout. */
  submodules: string[];
  notices: string[];
  tracked: string[];
}

function refused(path: string, why: string): TidemarkError {
  const message = `The submodule at ${path} was refused: ${why} To go on without submodules, set repository.submodules to false.`;
  return new TidemarkError("SubmoduleRefused", "failed", message);
}

export class Checkout {
  readonly #submodules: string[] = [];
  readonly #tracked: string[][] = [];
  #pointers = 0;

  constructor(
    private readonly settings: RepositorySettings,
    private readonly mirrors: Mirrors,
    private readonly credentialFor: CredentialFor,
    private readonly signal: AbortSignal,
  ) {}

  async into(directory: string, revision: Revision): Promise<CheckedOut> {
    await mkdir(directory, { recursive: true });
    const { branch, commit } = await this.#clone(await realpath(directory), "", this.settings.url, revision);
    const pointers =
      `${this.#pointers} of this repository's files are kept in Git LFS. ` +
      "The checkout has their small pointer files, and not their contents.";
    return {
      branch,
      commit,
      submodules: this.#submodules,
      tracked: this.#tracked.flat(),
      notices: this.#pointers > 0 ? [pointers] : [],
    };
  }

  async #clone(root: string, path: string, url: string, revision: Revision): Promise<Fetched> {
    const { settings, signal } = this;
    const options = { cwd: join(root, path), signal };
    const credential = await abortable(this.credentialFor(url), signal);
    const remote = { url, depth: settings.depth, credential };
    // A submodule's commit is the choice of the repository's owners, and not of the caller.
    if (revision.commit && path === "") await this.mirrors.requirePublished(remote, revision.commit, signal);
    await git(["init", "--quiet", "--template=", "--initial-branch=main"], options);
    const fetched = await this.mirrors.fetch(remote, revision, signal, async (found) => {
      const flags = ["--quiet", "--no-write-fetch-head", "--keep", ...depthArguments(settings.depth)];
      await git(["fetch", ...flags, "--", pathToFileURL(found.path).href, `${found.commit}:${PINNED_REF}`], options);
      return found;
    });
    const { branch, commit } = fetched;
    await git(["remote", "add", "--", "origin", url], options);
    await git(["config", "user.name", settings.identity.name], options);
    await git(["config", "user.email", settings.identity.email], options);
    if (branch) await git(["update-ref", `refs/remotes/origin/${branch}`, commit], options);
    const target = branch ? ["-B", branch, "--track", `refs/remotes/origin/${branch}`] : ["--detach", commit];
    await mkdir(join(options.cwd, ".git/info"));
    await writeFile(join(options.cwd, ".git/info/attributes"), NO_CONVERSION);
    await git(["checkout", "--quiet", ...target, "--"], options);

    const list = async (...patterns: string[]): Promise<string[]> =>
      (await git(["ls-files", "-z", ...patterns], options)).split("\0").slice(0, -1);
    this.#tracked.push((await list()).map((file) => posix.join(path, file)));
    this.#pointers += (await list(":(attr:filter=lfs)")).length;
    if (settings.submodules && existsSync(join(options.cwd, ".gitmodules")))
      await this.#cloneSubmodules(root, path, url, options);
    return fetched;
  }

  /** Not `git submodule update`, which would fetch from wherever the repository says, past the mirrors. */
  async #cloneSubmodules(root: string, parent: string, parentUrl: string, options: GitOptions): Promise<void> {
    const lines = (await git(["config", "--blob", "HEAD:.gitmodules", "--list", "-z"], options)).split("\0");
    const declared = new Map(
      lines.map((line) => [line.slice(0, line.indexOf("\n")), line.slice(line.indexOf("\n") + 1)]),
    );
    for (const [key, relative] of declared) {
      const section = /^(submodule\..+)\.path$/.exec(key)?.[1];
      if (!section || declared.get(`${section}.update`) === "none") continue;
      const path = posix.join(parent, relative);
      const entry = await git(["--literal-pathspecs", "ls-files", "--stage", "-z", "--", relative], options);
      const [, commit, listed] = /^160000 (\w+) 0\t([^\0]+)\0$/.exec(entry) ?? [];
      if (!commit || listed !== relative) continue;
      if (this.#submodules.push(path) > MAX_SUBMODULES) throw refused(path, `there are more than ${MAX_SUBMODULES}.`);
      const folder = join(root, path);
      if ((await realpath(folder)) !== folder || (await readdir(folder)).length > 0)
        throw refused(path, "it is not an empty folder.");
      const url = this.#submoduleUrl(path, declared.get(`${section}.url`) ?? "", parentUrl);
      await this.#clone(root, path, url, { commit });
      await git(["config", `${section}.url`, url], options);
    }
  }

  #submoduleUrl(path: string, given: string, parentUrl: string): string {
    const relative = /^\.\.?\//.test(given);
    const checked = checkRepositoryUrl(
      relative ? new URL(given, `${parentUrl}/`).href : given,
      this.settings.allowedHosts,
    );
    if (checked.problem !== undefined) throw refused(path, checked.problem);
    if (checked.url.startsWith("file:") && !relative)
      throw refused(path, "only the configuration may name a file URL.");
    return checked.url;
  }
}
