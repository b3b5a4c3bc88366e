import { openEmbedded } from "../../src/platform/db/embedded.js";
import { PostgresDatabase } from "../../src/platform/db/postgres.js";
import { SILENT } from "../../src/platform/lifecycle/log.js";
import { copyEmptyDatabase } from "./embedded.js";
import { temporaryFolder } from "./folders.js";
import { createDatabase } from "./postgres.js";

/** An empty database, opened in this process. */
export async function openDatabase(kind: "embedded" | "postgres") {
  if (kind === "postgres") return PostgresDatabase.connect({ url: await createDatabase(), poolSize: 8, log: SILENT });
  return openEmbedded(await copyEmptyDatabase(temporaryFolder()), SILENT);
}
