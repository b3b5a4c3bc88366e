import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { cleanEnvironment } from "../../../test/support/environment.js";

const guest = fileURLToPath(new URL("../../../dist/bundles/guest.cjs", import.meta.url));

test("refuses to start among processes that are not its own", async () => {
  const namespace = [
    "--unshare-user",
    "--unshare-pid",
    "--die-with-parent",
    "--ro-bind",
    "/",
    "/",
    "--dev",
    "/dev",
    "--proc",
    "/proc",
  ];
  const script = ["sh", "-c", 'sleep 600 >&- 2>&- & exec "$@"', "sh", process.execPath, guest];
  const started = promisify(execFile)("bwrap", [...namespace, ...script], { env: cleanEnvironment() });
  await expect(started).rejects.toMatchObject({ code: 1, stderr: "The guest is not in a PID namespace of its own.\n" });
});
