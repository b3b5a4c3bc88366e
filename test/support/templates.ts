// Most tests need a server, and not its first start. Their databases are copies of these, which have the schema.
import { join } from "node:path";
import { Queue } from "../../src/engine/queue/queue.js";
import type { Database } from "../../src/platform/db/database.js";
import { openEmbedded } from "../../src/platform/db/embedded.js";
import { migrate } from "../../src/platform/db/migrate.js";
import { PostgresDatabase } from "../../src/platform/db/postgres.js";
import { SILENT } from "../../src/platform/lifecycle/log.js";
import { copyEmptyDatabase } from "./embedded.js";
import { temporaryFolder } from "./folders.js";
import type { PostgresServer } from "./postgres.js";

async function installSchema(db: Database) {
  await migrate(db);
  const queue = new Queue(db, SILENT);
  await queue.start();
  await queue.stop();
  await db.close();
}

/** Returns the database's name. */
export async function postgresTemplate(server: PostgresServer): Promise<string> {
  const url = await server.createDatabase();
  await installSchema(await PostgresDatabase.connect({ url, poolSize: 4, log: SILENT }));
  return new URL(url).pathname.slice(1);
}

/** Returns a data folder. */
export async function embeddedTemplate(): Promise<string> {
  const dataDir = join(temporaryFolder(), "data");
  await installSchema(await openEmbedded(await copyEmptyDatabase(dataDir), SILENT));
  return dataDir;
}
