import { spawnSync } from "node:child_process";
import { chmodSync, mkdtempSync, realpathSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** A new empty folder, removed after the test run. Outside a test run it is removed when the process exits. */
export function temporaryFolder(): string {
  process.env.TEST_RUN_FOLDER ??= createRunFolder();
  return mkdtempSync(join(process.env.TEST_RUN_FOLDER, "t"));
}

function createRunFolder(): string {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "tidemark-")));
  // Servers that refuse to run as root must be able to reach their own folders in it.
  chmodSync(folder, 0o711);
  process.once("exit", () => {
    // Tests leave read-only folders, and paths too long for fs.rm.
    const remove = () => spawnSync("rm", ["-rf", folder]).status === 0;
    if (remove()) return;
    spawnSync("chmod", ["-R", "u+rwX", folder]);
    remove();
  });
  return folder;
}
