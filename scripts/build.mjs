// Compiles src/ into dist/, then bundles the programs that must run with no node_modules beside them.
import { execFileSync } from "node:child_process";
import { chmodSync, rmSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));

/** Output name in dist/bundles, and its entry point. */
const bundles = {
  guest: "src/guest/main.ts",
  "snapshot-worker": "src/snapshots/worker.ts",
};

rmSync("dist", { recursive: true, force: true });
try {
  execFileSync("node_modules/.bin/tsc", ["-p", "tsconfig.build.json"], { stdio: "inherit" });
} catch {
  process.exit(1);
}
await build({
  entryPoints: bundles,
  outdir: "dist/bundles",
  outExtension: { ".js": ".mjs" },
  bundle: true,
  platform: "node",
  format: "esm",
  target: "node20.19",
  logLevel: "warning",
});
chmodSync("dist/cli/main.js", 0o755);
