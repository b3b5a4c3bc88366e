import { spawnSync } from "node:child_process";
import { chmodSync, mkdtempSync, realpathSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** A new empty folder, removed after the test file. Outside a test run it is removed when the process exits. */
export function temporaryFolder(): string {
  process.env.TEST_RUN_FOLDER ??= createRunFolder(tmpdir());
  return mkdtempSync(join(process.env.TEST_RUN_FOLDER, "t"));
}

/** The same on disk, for a toolchain: a sandbox is shown nothing under /dev. */
export function diskFolder(): string {
  return mkdtempSync(join(process.env.TEST_DISK_FOLDER ?? tmpdir(), "t"));
}

/** A folder for temporary folders. */
export function createParentFolder(within: string): string {
  const folder = realpathSync(mkdtempSync(join(within, "tidemark-")));
  // Servers that refuse to run as root must be able to reach their own folders in it.
  chmodSync(folder, 0o711);
  return folder;
}

/** The same, removed when the process exits. */
export function createRunFolder(within: string): string {
  const folder = createParentFolder(within);
  process.once("exit", () => removeFolder(folder));
  return folder;
}

/** Tests leave read-only folders, and paths too long for fs.rm. */
export function removeFolder(folder: string) {
  const remove = () => spawnSync("rm", ["-rf", folder]).status === 0;
  if (remove()) return;
  spawnSync("chmod", ["-R", "u+rwX", folder]);
  remove();
}
