// `npm run bench`: sets up a fresh clone and runs the snapshot benchmark. `-- --help` lists its options.
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { ensureBuild, ensureDependencies } from "../scripts/checkout.mjs";
import { exitOnFailure, ROOT, run } from "../scripts/commands.mjs";
import { isolatedEnvironment } from "../scripts/environment.mjs";
import { ensurePrograms, pathWith } from "../scripts/programs.mjs";
import { installReference, WORK } from "./reference.mjs";

exitOnFailure(() => {
  ensureDependencies();
  ensureBuild();
  const sandbox = process.platform === "linux" ? /** @type {const} */ (["bubblewrap"]) : [];
  const PATH = pathWith(ensurePrograms(["git", "minio", "postgres", "restic", "zstd", ...sandbox]));
  installReference("reference");
  installReference("second-install");
  const home = join(WORK, "home");
  mkdirSync(home, { recursive: true });
  const main = join(ROOT, "bench/snapshots/main.ts");
  run(join(ROOT, "node_modules/.bin/jiti"), [main, ...process.argv.slice(2)], {
    ...isolatedEnvironment(process.env, home),
    PATH,
    AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: "true",
  });
});
