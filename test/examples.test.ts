import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { cleanEnvironment } from "./support/environment.js";

test("the library example runs, and its process ends by itself", async () => {
  const options = { cwd: fileURLToPath(new URL("..", import.meta.url)), env: cleanEnvironment() };
  const { stdout } = await promisify(execFile)("node_modules/.bin/jiti", ["examples/library.ts"], options);
  expect(stdout).toBe("made in a sandbox\n");
});
