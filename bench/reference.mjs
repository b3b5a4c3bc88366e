import { cpSync, existsSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT, run } from "../scripts/commands.mjs";

/** Holds all that the benchmark makes. Git ignores it. */
export const WORK = join(ROOT, "bench/.work");

/**
 * Installs the reference workspace into a folder of `WORK`, unless an earlier run has.
 * @param {string} name
 */
export function installReference(name) {
  const folder = join(WORK, name);
  const stamp = `${folder}.installed`;
  if (existsSync(stamp) && existsSync(folder)) return;
  rmSync(folder, { recursive: true, force: true });
  cpSync(join(ROOT, "bench/reference-workspace"), folder, { recursive: true });
  run("npm", ["ci", "--prefix", folder, "--ignore-scripts", "--no-audit", "--no-fund"]);
  writeFileSync(stamp, "");
}
