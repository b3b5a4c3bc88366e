import type { Queryable } from "./database.js";

const BATCH = 200;

/**
 * Deletes the rows that match, a few at a time, so that other statements get in between. It passes over those that
 * another transaction has locked. `table` and `where` are SQL of ours, never a caller's text.
 */
export async function deleteInBatches(
  db: Queryable,
  { table, where, values = [] }: { table: string; where: string; values?: unknown[] },
  signal?: AbortSignal,
): Promise<void> {
  const sql = `DELETE FROM ${table} WHERE ctid = ANY(ARRAY(
    SELECT ctid FROM ${table} WHERE ${where} LIMIT ${BATCH} FOR UPDATE SKIP LOCKED)) RETURNING 1`;
  while (!signal?.aborted && (await db.query(sql, values)).length === BATCH);
}
