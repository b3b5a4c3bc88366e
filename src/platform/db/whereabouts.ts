import { only, type Queryable } from "./database.js";

interface Whereabouts {
  /** When the database's server started, to the microsecond. No copy that runs elsewhere has the same. */
  startedAt: string;
  /** Stays the same across a restart or a crash, and changes when the files are copied or served from elsewhere. */
  place: string;
}

/** Tells a database from a physical copy of it, which has all the same rows and identifiers. */
export async function whereabouts(db: Queryable): Promise<Whereabouts> {
  const { startedAt, address, seesFiles } = only(
    await db.query<{ startedAt: string; address: string; seesFiles: boolean }>(
      `SELECT to_json(pg_postmaster_start_time()) #>> '{}' AS "startedAt",
         concat(host(inet_server_addr()), ':', current_setting('port')) AS address,
         has_function_privilege('pg_stat_file(text)', 'EXECUTE') AS "seesFiles"`,
    ),
  );
  if (!seesFiles) return { startedAt, place: address };
  // PostgreSQL never writes this file again, and no tool that copies it can keep the time of its last change.
  const sql = "SELECT extract(epoch FROM change)::bigint AS changed FROM pg_stat_file('PG_VERSION')";
  return { startedAt, place: `${address} ${only(await db.query<{ changed: number }>(sql)).changed}` };
}
