import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

const MODULES = fileURLToPath(new URL("../../node_modules", import.meta.url));

/** Gives a data folder an embedded database with no schema, and returns its path. Making one takes seconds. */
export async function copyEmptyDatabase(dataDir: string): Promise<string> {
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
  const database = join(dataDir, "database");
  cpSync(template, database, { recursive: true });
  return database;
}
