import pg from "pg";
import { decompress } from "../../src/platform/db/compression.js";

function textOf(value: unknown): string {
  if (!(value instanceof Uint8Array)) return JSON.stringify(value);
  return value[0] === 0 ? decompress(value) : Buffer.from(value).toString();
}

/** The tables, in any of the server's schemas, that have this word in some row, compressed or not. */
export async function tablesWith(databaseUrl: string, word: string): Promise<string[]> {
  const client = new pg.Client(databaseUrl);
  await client.connect();
  const tables = await client.query<{ name: string }>(
    "SELECT schemaname || '.' || tablename AS name FROM pg_tables WHERE schemaname LIKE 'tidemark%' ORDER BY 1",
  );
  const found: string[] = [];
  for (const { name } of tables.rows) {
    const { rows } = await client.query(`SELECT * FROM ${name}`);
    if (rows.flatMap(Object.values).some((value) => textOf(value).includes(word)))
      found.push(name.replace("tidemark.", ""));
  }
  await client.end();
  return found;
}
