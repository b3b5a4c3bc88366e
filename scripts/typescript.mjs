// `node scripts/typescript.mjs FILE [ARGUMENTS]`: sets up a fresh clone, and runs one of its TypeScript programs with
// what the tests have: their system programs, a fresh home and none of the developer's keys.
import { mkdtempSync, rmSync } from "node:fs";
import { constants, tmpdir } from "node:os";
import { join } from "node:path";
import { ensureBuild, ensureDependencies } from "./checkout.mjs";
import { exitOnFailure, ROOT } from "./commands.mjs";
import { isolatedEnvironment } from "./environment.mjs";
import { ensurePrograms, pathWith, TEST_PROGRAMS } from "./programs.mjs";

const PATH = exitOnFailure(() => {
  ensureDependencies();
  const folders = ensurePrograms(TEST_PROGRAMS);
  ensureBuild();
  return pathWith(folders);
});

const home = mkdtempSync(join(tmpdir(), "tidemark-home-"));
process.once("exit", () => rmSync(home, { recursive: true, force: true }));
// The program stops its servers and removes its folders on exit, which a signal would skip.
for (const signal of /** @type {const} */ (["SIGINT", "SIGTERM", "SIGHUP"])) {
  process.on(signal, () => process.exit(128 + constants.signals[signal]));
}
const environment = { ...isolatedEnvironment(process.env, home), PATH };
for (const name of Object.keys(process.env)) delete process.env[name];
Object.assign(process.env, environment);

const [file = ""] = process.argv.splice(2, 1);
const { createJiti } = await import("jiti");
await createJiti(import.meta.url).import(join(ROOT, file));
