import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

const MODULES = fileURLToPath(new URL("../../node_modules", import.meta.url));

/** Gives a data folder an empty embedded database, with no schema. Making one takes seconds, and copying one does not. */
export async function copyEmptyDatabase(dataDir: string) {
  const { version } = JSON.parse(readFileSync(join(MODULES, "@electric-sql/pglite/package.json"), "utf8"));
  const template = join(MODULES, ".cache", `pglite-${version}`);
  if (!existsSync(template)) {
    mkdirSync(dirname(template), { recursive: true });
    const staging = mkdtempSync(`${template}-`);
    const { PGlite } = await import("@electric-sql/pglite");
    await (await PGlite.create(staging)).close();
    if (existsSync(template)) rmSync(staging, { recursive: true });
    else renameSync(staging, template);
  }
  mkdirSync(dataDir, { recursive: true, mode: 0o700 });
  cpSync(template, join(dataDir, "database"), { recursive: true });
}
