// A page of rows whose size callers decide. Its keys are read first, and then the rows, a few megabytes at a time. No
// transaction is open in between, so whoever takes the items may be as slow as it likes.
import type { Page, Queryable } from "./database.js";

const BATCH_BYTES = 2 * 1024 * 1024;

export type Key = string | number;

export interface Entry {
  key: Key;
  /** About what its row takes in memory. */
  bytes: number;
}

/** A page, which can be gone through once. */
export interface Listing<Item> extends AsyncIterable<Item> {
  /** How many items it had when it was opened. */
  length: number;
  /** Whether any followed them. */
  more: boolean;
}

interface Source<Item> {
  /** In the list's order. */
  find(page: Page): Promise<Entry[]>;
  /** Gives the items in the order of their keys, without those that have gone. */
  read(keys: Key[]): AsyncIterable<Item>;
}

function* batches(entries: Entry[]): Generator<Key[]> {
  let [keys, size]: [Key[], number] = [[], 0];
  for (const { key, bytes } of entries) {
    if (keys.length > 0 && size + bytes > BATCH_BYTES) {
      yield keys;
      [keys, size] = [[], 0];
    }
    keys.push(key);
    size += bytes;
  }
  if (keys.length > 0) yield keys;
}

/** Clients take a short page for the last. So when items go while it is read, those that follow it take their place. */
export async function openListing<Item>({ limit, offset }: Page, { find, read }: Source<Item>): Promise<Listing<Item>> {
  const first = await find({ limit: limit + 1, offset });
  async function* items(): AsyncGenerator<Item> {
    const tried = new Set<Key>();
    let missing = limit;
    for (let [found, asked] = [first, limit + 1]; ; found = await find({ limit: asked, offset })) {
      const after = found.findLastIndex(({ key }) => tried.has(key)) + 1;
      const due = found.slice(after, after + missing);
      for (const keys of batches(due)) {
        for (const key of keys) tried.add(key);
        for await (const item of read(keys)) {
          missing--;
          yield item;
        }
      }
      if (missing === 0 || (found.length < asked && after + due.length === found.length)) return;
      asked += limit;
    }
  }
  return { length: Math.min(first.length, limit), more: first.length > limit, [Symbol.asyncIterator]: items };
}

/** Yields rows in the order of their keys, and lets go of each as it does. */
export function* inOrder<Row>(keys: Key[], rows: Row[], column: keyof Row): Generator<Row> {
  const byKey = new Map(rows.splice(0).map((row) => [row[column] as Key, row]));
  for (const key of keys) {
    const row = byKey.get(key);
    byKey.delete(key);
    if (row) yield row;
  }
}

/** All of its parts are SQL of ours, never a caller's text. */
interface RowList<Row> {
  /** A table of the `tidemark` schema. */
  table: string;
  key: keyof Row & string;
  /** The size of the columns that can be large. */
  bytes: string;
  where: string;
  values: unknown[];
  order: string;
  /** Reads the rows that meet a condition. */
  select(where: string, values: unknown[]): Promise<Row[]>;
}

/** A page of one table's rows. One that has stopped meeting the condition by the time it is read is left out. */
export function listRows<Row>(db: Queryable, page: Page, list: RowList<Row>): Promise<Listing<Row>> {
  const { table, key, bytes, where, values, order, select } = list;
  const next = values.length + 1;
  return openListing(page, {
    find: ({ limit, offset }) =>
      db.query<Entry>(
        `SELECT ${key} AS key, ${bytes} AS bytes FROM (
           SELECT * FROM tidemark.${table} WHERE ${where} ORDER BY ${order} LIMIT $${next} OFFSET $${next + 1}
         ) AS ${table} ORDER BY ${order}`,
        [...values, limit, offset],
      ),
    async *read(keys) {
      yield* inOrder(keys, await select(`(${where}) AND ${key} = ANY($${next})`, [...values, keys]), key);
    },
  });
}

/** SQL for the size of a `jsonb` value. The empty path has it decompressed, which costs far less than its text. */
export function jsonBytes(column: string): string {
  return `pg_column_size(${column} #> '{}')`;
}

/** Changes each item as it is taken. What else there is to know of the list stays. */
export function mapItems<From, To, List extends AsyncIterable<From>>(
  list: List & AsyncIterable<From>,
  change: (item: From) => To,
): List extends Listing<From> ? Listing<To> : AsyncIterable<To> {
  async function* items(): AsyncGenerator<To> {
    for await (const item of list) yield change(item);
  }
  const { length, more } = list as Partial<Listing<From>>;
  return { length, more, [Symbol.asyncIterator]: items } as never;
}

/** For a list that is known to be small. */
export async function allItems<Item>(list: AsyncIterable<Item> | Promise<AsyncIterable<Item>>): Promise<Item[]> {
  const items: Item[] = [];
  for await (const item of await list) items.push(item);
  return items;
}
