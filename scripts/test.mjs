// `npm test`: sets up a fresh clone and runs every check. Arguments are passed on to Vitest.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ensureBuild, ensureDependencies, ensurePeer } from "./checkout.mjs";
import { exitOnFailure, ROOT, run } from "./commands.mjs";
import { isolatedEnvironment } from "./environment.mjs";
import { ensurePrograms, pathWith, TEST_PROGRAMS } from "./programs.mjs";

const additions = exitOnFailure(() => {
  ensureDependencies();
  ensurePeer();
  const folders = ensurePrograms(TEST_PROGRAMS);
  // Only the package's test runs on this Node, so it stays off the PATH.
  ensurePrograms(["node24"]);
  ensureBuild();
  run("npm", ["run", "--silent", "lint"]);
  run("npm", ["run", "--silent", "typecheck"]);
  run("npm", ["run", "--silent", "api", "--", "--check"]);
  return folders;
});

const home = mkdtempSync(join(tmpdir(), "tidemark-home-"));
const vitest = spawn(process.execPath, ["node_modules/vitest/vitest.mjs", "run", ...process.argv.slice(2)], {
  cwd: ROOT,
  env: { ...isolatedEnvironment(process.env, home), PATH: pathWith(additions) },
  stdio: "inherit",
});
for (const signal of /** @type {const} */ (["SIGINT", "SIGTERM", "SIGHUP"])) {
  process.on(signal, () => vitest.kill(signal));
}
const [code] = await once(vitest, "exit");
rmSync(home, { recursive: true, force: true });
process.exitCode = code ?? 1;
