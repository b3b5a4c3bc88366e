// Whatever a turn left, the next one gets a workspace that it can work in.

import { FOLDERS } from "../../../sandbox/guest/protocol.js";
import { REPOSITORY_FOLDER } from "../../../sandbox/repository/pinned-commit.js";
import type { Sandbox } from "../../../sandbox/sandbox.js";
import type { Snapshots } from "../../../storage/checkpoints/rows.js";
import { OVER_LIMIT } from "../../../storage/snapshots/left-out.js";
import { absentNotice, checkedOutNotice, putBackNotice } from "./file-notices.js";
import { checkoutProblem, historyProblem, mayLackGitFiles, type Origin } from "./pinned-repository.js";

interface Mended {
  /** What the user and the model must be told. */
  notices: string[];
  /** Whether files of the checkout have come from the store. */
  putBack: boolean;
}

/** `restored` says whether the sandbox got these snapshots from the store, or already had their files. */
export async function mendWorkspace(
  sandbox: Sandbox,
  snapshots: Snapshots,
  origin: Origin | undefined,
  restored: boolean,
): Promise<Mended> {
  const { workspace, home, intact } = snapshots;
  if (home?.entries) await sandbox.restoreHome(home);
  const notices = restored
    ? FOLDERS.flatMap((name) => (snapshots[name] && absentNotice(name, snapshots[name])) ?? [])
    : [];
  let putBack = false;
  if (origin && intact) {
    const mayHaveHoles = restored && mayLackGitFiles(workspace);
    if ((await checkoutProblem(sandbox, origin)) || (mayHaveHoles && (await historyProblem(sandbox)))) {
      const done = await sandbox.putBackCheckout(intact, REPOSITORY_FOLDER);
      notices.push(putBackNotice(done));
      putBack = done.whole;
    }
  }
  if (restored && workspace.skipped.some(({ reason }) => reason === OVER_LIMIT.tracked)) {
    const { paths, count } = await sandbox.checkOutLeftOut(workspace);
    if (count > 0) notices.push(checkedOutNotice(paths, count));
  }
  return { notices, putBack };
}
