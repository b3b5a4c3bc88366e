import { ConfigurationError } from "../errors.js";
import { retry } from "../lifecycle/retry.js";
import { type Database, isTransient } from "./database.js";
import { initial } from "./migrations/0001-initial.js";

export interface Migration {
  version: number;
  name: string;
  /** Whether a release that does not know this migration still works on the result. */
  additive: boolean;
  sql: string;
}

export const MIGRATIONS: readonly Migration[] = [{ version: 1, name: "initial", additive: false, sql: initial }];

/** The letters of "tidemark" as a 64-bit number. */
const LOCK = "8388346167911609963";

/** Brings the schema up to date. Any number of processes may do so at once. */
export async function migrate(db: Database, migrations: readonly Migration[] = MIGRATIONS): Promise<void> {
  const apply = (): Promise<void> =>
    db.transaction(async (tx) => {
      await tx.query(`SELECT pg_advisory_xact_lock(${LOCK})`);
      // Looking first lets a role that may not create schemas use one that is already there.
      const tables = await tx.query("SELECT FROM pg_tables WHERE schemaname = 'tidemark' AND tablename = 'migrations'");
      if (tables.length === 0) {
        await tx.script(`
          CREATE SCHEMA IF NOT EXISTS tidemark;
          CREATE TABLE tidemark.migrations (
            version integer PRIMARY KEY,
            name text NOT NULL,
            additive boolean NOT NULL,
            applied_at timestamptz NOT NULL DEFAULT now()
          )`);
      }
      const applied = await tx.query<Omit<Migration, "sql">>("SELECT version, name, additive FROM tidemark.migrations");
      const unusable = applied.find((row) => !row.additive && !migrations.some((m) => m.version === row.version));
      if (unusable) {
        throw new ConfigurationError(
          `The database has schema version ${unusable.version} (${unusable.name}), which a newer release wrote and ` +
            `this one, at schema version ${migrations.at(-1)?.version}, cannot use. Upgrade Tidemark.`,
        );
      }
      for (const { version, name, additive, sql } of migrations) {
        if (applied.some((row) => row.version === version)) continue;
        await tx.script(sql);
        await tx.query("INSERT INTO tidemark.migrations VALUES ($1, $2, $3)", [version, name, additive]);
      }
    });
  await retry(apply, { when: isTransient, forMs: 10_000 });
}
