import { randomUUID } from "node:crypto";
import type { LeasedCheckpoint } from "../../checkpoints/reading.js";
import { TidemarkError } from "../../errors.js";
import type { Pin } from "../../repository/pin.js";
import type { SandboxProvider } from "../../sandbox/provider.js";
import { Sandbox } from "../../sandbox/sandbox.js";
import { startScript } from "../../sandbox/scripts.js";
import { CHECKOUT_PATH } from "./pinned-repository.js";

const MAX_AT_ONCE = 4;
const TIMEOUT_MS = 10 * 60_000;
const NO_COMMITS = 3;
const BUNDLE = `cd "$1" && count=$(git rev-list --count HEAD --branches "^$2") || exit 1
  test "$count" != 0 || exit ${NO_COMMITS}
  exec git bundle create --quiet - HEAD --branches "^$2"`;

/** Packs an agent's commits. That takes git on a `.git` that the agent wrote, so it happens in a throwaway sandbox. */
export class Bundles {
  #running = 0;

  constructor(
    private readonly provider: SandboxProvider,
    private readonly toolchains: readonly string[],
  ) {}

  async *create({ snapshots, source }: LeasedCheckpoint, pin: Pin, stop: AbortSignal): AsyncGenerator<Uint8Array> {
    await this.provider.check();
    if (this.#running >= MAX_AT_ONCE) {
      throw new TidemarkError(
        "TooManyBundles",
        "too-many",
        `This replica makes ${MAX_AT_ONCE} bundles at once. Try again shortly.`,
      );
    }
    this.#running++;
    const volume = randomUUID();
    const { bytes, entries } = snapshots.workspace;
    const folder = { exclude: [], limits: { maxBytes: bytes, maxEntries: entries } };
    let sandbox: Sandbox | undefined;
    try {
      sandbox = await Sandbox.start(this.provider, {
        ...{ volume, files: [], toolchains: this.toolchains, folders: { workspace: folder, state: folder } },
        packs: { ...source, put: () => Promise.reject(new Error("This sandbox stores nothing.")) },
        signal: AbortSignal.any([stop, AbortSignal.timeout(TIMEOUT_MS)]),
      });
      await sandbox.restore(snapshots);
      const { stdio, exit } = startScript(sandbox, BUNDLE, [CHECKOUT_PATH, pin.commit]);
      yield* stdio.iterator({ destroyOnReturn: false });
      const { code, stderr } = await exit;
      if (code === NO_COMMITS) {
        throw new TidemarkError(
          "NoCommits",
          "conflict",
          `The agent has made no commit since ${pin.commit}. The patch has its changes.`,
        );
      }
      if (code !== 0)
        throw new TidemarkError("BundleFailed", "conflict", `git could not bundle this checkout: ${stderr.trim()}`);
    } finally {
      this.#running--;
      await sandbox?.stop();
      await this.provider.removeVolume(volume);
    }
  }
}
