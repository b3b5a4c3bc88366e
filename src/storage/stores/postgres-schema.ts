import type { Queryable } from "../../platform/db/database.js";
import { ConfigurationError } from "../../platform/errors.js";
import type { PostgresConnections } from "./postgres-connections.js";

/** Part of the stored format. */
export const CHUNK_BYTES = 256 * 1024;

/** Applied in order. The schema's version is how many have been. */
const MIGRATIONS = [
  `
  CREATE TABLE tidemark_objects.migrations (version integer PRIMARY KEY);

  -- One row for each distinct content. Whoever adds or removes a reference to it locks this row first.
  CREATE TABLE tidemark_objects.contents (
    sha256 bytea PRIMARY KEY,
    size integer NOT NULL
  );

  CREATE TABLE tidemark_objects.chunks (
    sha256 bytea NOT NULL REFERENCES tidemark_objects.contents ON DELETE CASCADE,
    position integer NOT NULL,
    -- SHA-256 of the content's digest, its size and this position (32 bits each, big-endian), and the data.
    checksum bytea NOT NULL,
    data bytea NOT NULL,
    PRIMARY KEY (sha256, position)
  );
  -- Packs are compressed already.
  ALTER TABLE tidemark_objects.chunks ALTER data SET STORAGE EXTERNAL;

  CREATE TABLE tidemark_objects.objects (
    key text COLLATE "C" PRIMARY KEY,
    sha256 bytea NOT NULL REFERENCES tidemark_objects.contents,
    modified timestamptz NOT NULL
  );
  CREATE INDEX ON tidemark_objects.objects (sha256);
  `,
];

/** Brings the schema up to date. When it is, this needs no right to create anything. */
export async function migrate(connections: PostgresConnections): Promise<void> {
  const check = (version: number) => {
    if (version <= MIGRATIONS.length) return version;
    throw new ConfigurationError(
      `The checkpoint store ${connections.location} has schema version ${version}, and this Tidemark knows ` +
        `${MIGRATIONS.length}. Upgrade Tidemark.`,
    );
  };
  if (check(await connections.run(versionOf)) === MIGRATIONS.length) return;
  await connections.transaction(async (db) => {
    await db.query("SELECT pg_advisory_xact_lock(hashtextextended('tidemark_objects', 0))");
    // IF NOT EXISTS would demand the right to create schemas even of a user who was given this one.
    const schemas = await db.query("SELECT 1 FROM pg_namespace WHERE nspname = 'tidemark_objects'");
    if (schemas.length === 0) await db.query("CREATE SCHEMA tidemark_objects");
    const current = check(await versionOf(db));
    for (const [index, migration] of MIGRATIONS.entries()) {
      if (index < current) continue;
      await db.script(migration);
      await db.query("INSERT INTO tidemark_objects.migrations VALUES ($1)", [index + 1]);
    }
  });
}

async function versionOf(db: Queryable): Promise<number> {
  const tables = await db.query(
    "SELECT 1 FROM pg_tables WHERE schemaname = 'tidemark_objects' AND tablename = 'migrations'",
  );
  if (tables.length === 0) return 0;
  const [row] = await db.query<{ version: number | null }>(
    "SELECT max(version) AS version FROM tidemark_objects.migrations",
  );
  return row?.version ?? 0;
}
