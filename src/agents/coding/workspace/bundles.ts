import type { PinnedCommit } from "../../../client/wire/values.js";
import { findRun } from "../../../engine/runs/rows.js";
import type { OpenWorkspace } from "../../../engine/workspaces/workspaces.js";
import type { Queryable } from "../../../platform/db/database.js";
import { TidemarkError } from "../../../platform/errors.js";
import { startScript } from "../../../sandbox/scripts.js";
import type { Throwaways } from "../../../sandbox/throwaways.js";
import type { AgentSettings } from "../../settings.js";
import { CHECKOUT_PATH } from "./pinned-repository.js";

const TIMEOUT_MS = 10 * 60_000;
const NO_COMMITS = 3;
const BUNDLE = `cd "$1" && count=$(git rev-list --count HEAD --branches "^$2") || exit 1
  test "$count" != 0 || exit ${NO_COMMITS}
  exec git bundle create --quiet - HEAD --branches "^$2"`;

/** Bundles an agent's commits. That takes git on a `.git` that the agent wrote, so it happens in a throwaway sandbox. */
export class Bundles {
  constructor(
    private readonly db: Queryable,
    private readonly throwaways: Throwaways,
    private readonly agents: Record<string, AgentSettings>,
  ) {}

  async *create(workspace: OpenWorkspace, pinned: PinnedCommit, stop: AbortSignal): AsyncGenerator<Uint8Array> {
    const signal = AbortSignal.any([stop, AbortSignal.timeout(TIMEOUT_MS)]);
    const { sandbox, close } = await this.throwaways.open(await this.#agentOf(workspace), workspace, { signal });
    try {
      const { stdio, exit } = startScript(sandbox, BUNDLE, [CHECKOUT_PATH, pinned.commit]);
      yield* stdio.iterator({ destroyOnReturn: false });
      const { code, stderr } = await exit;
      if (code === NO_COMMITS) {
        throw new TidemarkError(
          "NoCommits",
          "conflict",
          `The agent has made no commit since ${pinned.commit}. The patch has its changes.`,
        );
      }
      if (code !== 0)
        throw new TidemarkError("BundleFailed", "conflict", `git could not bundle this checkout: ${stderr.trim()}`);
    } finally {
      await close();
    }
  }

  /** The agent that did the work. If it or its run is gone, any agent with a repository has git in its sandbox too. */
  async #agentOf({ info }: OpenWorkspace): Promise<string> {
    const own = (await findRun(this.db, info.run_id))?.graph_id ?? "";
    const names = Object.keys(this.agents);
    return names.includes(own) ? own : (names.find((name) => this.agents[name]?.repository) ?? names[0] ?? own);
  }
}
