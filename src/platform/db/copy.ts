// Copies every row of the `tidemark` schema between two databases at the same schema version.
import { type Database, only, type Queryable } from "./database.js";

const ROWS_LISTED = 5000;
const BATCH_BYTES = 8 * 1024 * 1024;

interface Table {
  /** Quoted, with its schema. */
  name: string;
  /** Quoted, and without the generated ones. */
  columns: string;
  parents: string[];
}

/** In an order that foreign keys allow. */
async function tablesOf(db: Queryable): Promise<Table[]> {
  const waiting = await db.query<Table>(
    `SELECT format('tidemark.%I', relname) AS name,
       (SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute
        WHERE attrelid = class.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = '') AS columns,
       ARRAY(SELECT format('tidemark.%I', parent.relname) FROM pg_constraint JOIN pg_class parent ON parent.oid = confrelid
             WHERE conrelid = class.oid AND confrelid <> conrelid) AS parents
     FROM pg_class class WHERE relnamespace = 'tidemark'::regnamespace AND relkind = 'r' AND relname <> 'migrations'`,
  );
  const ordered: Table[] = [];
  while (waiting.length > 0) {
    const ready = waiting.findIndex(({ parents }) => !waiting.some(({ name }) => parents.includes(name)));
    ordered.push(...waiting.splice(ready, 1));
  }
  return ordered;
}

/** The places of a table's rows, in groups of bounded size. */
async function* batchesOf(from: Queryable, { name }: Table): AsyncGenerator<string[]> {
  await from.query(
    `DECLARE listing CURSOR FOR SELECT ctid::text AS place, octet_length(t::text) AS bytes FROM ${name} t`,
  );
  for (;;) {
    const rows = await from.query<{ place: string; bytes: number }>(`FETCH ${ROWS_LISTED} FROM listing`);
    if (rows.length === 0) break;
    while (rows.length > 0) {
      let total = 0;
      const over = rows.findIndex(({ bytes }) => {
        total += bytes;
        return total > BATCH_BYTES;
      });
      yield rows.splice(0, over < 0 ? rows.length : Math.max(over, 1)).map(({ place }) => place);
    }
  }
  await from.query("CLOSE listing");
}

async function copyTable(from: Queryable, to: Queryable, table: Table): Promise<number> {
  const { name, columns } = table;
  let count = 0;
  for await (const places of batchesOf(from, table)) {
    // A row's text form holds every type exactly, which JSON does not.
    const rows = await from.query<{ row: string }>(
      `SELECT t::text AS row FROM ${name} t WHERE ctid = ANY($1::text[]::tid[])`,
      [places],
    );
    await to.query(
      `INSERT INTO ${name} (${columns}) OVERRIDING SYSTEM VALUE SELECT ${columns} FROM unnest($1::text[]::${name}[])`,
      [rows.map(({ row }) => row)],
    );
    count += rows.length;
  }
  return count;
}

async function copySequences(from: Queryable, to: Queryable): Promise<void> {
  const sequences = await from.query<{ name: string; value: number }>(
    `SELECT format('tidemark.%I', sequencename) AS name, last_value AS value FROM pg_sequences
     WHERE schemaname = 'tidemark' AND last_value IS NOT NULL`,
  );
  for (const { name, value } of sequences) await to.query("SELECT setval($1::text::regclass, $2)", [name, value]);
}

/** Whether a server has ever run on it. */
export async function hasBeenUsed(db: Queryable): Promise<boolean> {
  const tables = await db.query("SELECT 1 FROM pg_tables WHERE schemaname = 'tidemark' AND tablename = 'threads'");
  if (tables.length === 0) return false;
  const sql = "SELECT EXISTS (SELECT FROM tidemark.assistants) OR EXISTS (SELECT FROM tidemark.threads) AS used";
  return only(await db.query<{ used: boolean }>(sql)).used;
}

/**
 * Copies all or nothing, and returns the number of rows. Nothing else may use either database meanwhile. The queue is
 * left out, since a server gives a new job to each thread that has lost its own.
 */
export function copyDatabase(source: Database, target: Database): Promise<number> {
  return source.transaction((from) =>
    target.transaction(async (to) => {
      await to.query("SET LOCAL idle_in_transaction_session_timeout = 0");
      await to.query("DELETE FROM tidemark.installation");
      let rows = 0;
      for (const table of await tablesOf(from)) rows += await copyTable(from, to, table);
      await copySequences(from, to);
      return rows;
    }),
  );
}
