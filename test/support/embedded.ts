import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { createDatabaseFiles } from "../../src/platform/db/embedded-files.js";

/** Gives a data folder an embedded database with no schema, and returns its path. */
export async function copyEmptyDatabase(dataDir: string): Promise<string> {
  mkdirSync(dataDir, { recursive: true, mode: 0o700 });
  const database = join(dataDir, "database");
  await createDatabaseFiles(database);
  return database;
}
