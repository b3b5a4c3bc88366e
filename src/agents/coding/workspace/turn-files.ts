import { TidemarkError } from "../../../platform/errors.js";
import { FOLDERS, type FolderName, perFolder } from "../../../sandbox/guest/protocol.js";
import type { Sandbox } from "../../../sandbox/sandbox.js";
import type { AttemptPacks } from "../../../storage/checkpoints/attempt-packs.js";
import type { Snapshots, StoredFiles } from "../../../storage/checkpoints/rows.js";
import { tooLarge } from "../../../storage/snapshots/limits.js";
import { leftOutNotice, tooLargeMessage, unstorableNotice } from "./file-notices.js";
import { checkoutProblem, mayLackGitFiles, type Origin, removeGitLocks } from "./pinned-repository.js";

interface Captured {
  files: StoredFiles;
  /** What the user and the model must be told about these files, such as what was left out. */
  notices: string[];
  /** Why the turn must fail, once the files are committed. */
  failure?: TidemarkError | undefined;
}

/** Captures the files of one attempt at a turn. Whatever the agent did to them, it stores all that it can. */
export class TurnFiles {
  #parents: Snapshots | undefined;
  /** The folders in which this attempt has lost something to a limit. What an earlier turn left out fails only that. */
  readonly #overflowed = new Set<FolderName>();

  constructor(
    private readonly sandbox: Sandbox,
    private readonly packs: AttemptPacks,
    private readonly origin: Origin | undefined,
    private readonly base: Snapshots | undefined,
  ) {
    this.#parents = base;
  }

  /** Call before the harness starts. */
  async open(): Promise<void> {
    const { sandbox, origin } = this;
    if (!origin) return;
    const problem = await checkoutProblem(sandbox, origin);
    if (problem) {
      const message = `The restored workspace has no checkout with the pinned commit ${origin.pin.commit}: ${problem}. It is never cloned afresh. Rewind the thread, or start a new one.`;
      throw new TidemarkError("CheckoutMissing", "failed", message);
    }
    await removeGitLocks(sandbox, origin);
  }

  /** The turn goes on whatever the `failure`, since the agent may yet mend its checkout or delete the excess. */
  step(onRead?: () => void): Promise<Captured> {
    return this.#capture(false, onRead);
  }

  /** Called however the turn has ended. The sandbox's processes stay frozen afterwards. */
  last(): Promise<Captured> {
    return this.#capture(true);
  }

  async #capture(last: boolean, onRead?: () => void): Promise<Captured> {
    const { sandbox, origin } = this;
    const parents = this.#parents;
    // The agent may have left no room to start a program. The files are stored all the same, and the next turn looks.
    const problem = origin && (await checkoutProblem(sandbox, origin).catch(() => null));
    const capturing = sandbox.captureWhatFits(parents, last, onRead);
    const files = await this.packs.accept(
      capturing.then((folders): Snapshots => {
        const snapshots = perFolder((name) => folders[name].snapshot);
        const atRisk = problem !== undefined || (origin && mayLackGitFiles(snapshots.workspace));
        return atRisk ? { ...snapshots, intact: parents?.intact ?? parents?.workspace } : snapshots;
      }),
    );
    this.#parents = files.snapshots;

    const folders = await capturing;
    const notices: string[] = [];
    const excesses: string[] = [];
    for (const name of FOLDERS) {
      const { snapshot, leftOut } = folders[name];
      if (leftOut) notices.push(leftOutNotice(name, leftOut, sandbox.limitsOf(name)));
      if (leftOut?.isNew) this.#overflowed.add(name);
      if (leftOut?.others.count && this.#overflowed.has(name)) excesses.push(tooLargeMessage(name, leftOut));
      const unstorable = unstorableNotice(name, snapshot, this.base?.[name]);
      if (unstorable) notices.push(unstorable);
    }
    if (problem) {
      const message = `The turn left no checkout with the pinned commit ${origin.pin.commit}: ${problem}. Its files are stored, and the next turn gets the checkout back.`;
      return { files, notices, failure: new TidemarkError("CheckoutDestroyed", "failed", message) };
    }
    return { files, notices, failure: excesses.length > 0 ? tooLarge(excesses.join(" ")) : undefined };
  }
}
