import { openEmbedded } from "../../src/db/embedded.js";
import { PostgresDatabase } from "../../src/db/postgres.js";
import { SILENT } from "../../src/lifecycle/log.js";
import { copyEmptyDatabase } from "./embedded.js";
import { temporaryFolder } from "./folders.js";
import { createDatabase } from "./postgres.js";

/** An empty database, opened in this process. */
export async function openDatabase(kind: "embedded" | "postgres") {
  if (kind === "postgres") return PostgresDatabase.connect({ url: await createDatabase(), poolSize: 8, log: SILENT });
  return openEmbedded(await copyEmptyDatabase(temporaryFolder()), SILENT);
}
