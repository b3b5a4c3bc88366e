import { randomUUID } from "node:crypto";
import fc from "fast-check";
import { beforeAll, expect, test } from "vitest";
import { openDatabase } from "../../../test/support/databases.js";
import { THREAD_ORDERS } from "../../client/wire/threads.js";
import type { Database } from "../../platform/db/database.js";
import { toBytes, toSearchable } from "../../platform/db/lossless.js";
import { MIGRATIONS, migrate } from "../../platform/db/migrate.js";
import { reindexValues } from "./reindex.js";
import { countThreads, searchThreads } from "./search.js";
import { containsValues, OUTDATED, searchableValues } from "./searchable-values.js";

const LONG = "x".repeat(3000);
const OLD_THREADS = 520;
let db: Database;

async function store(owner: string, states: object[], index: (values) => string): Promise<void> {
  for (const [n, values] of states.entries()) {
    await db.query(
      `WITH thread AS (
         INSERT INTO tidemark.threads (thread_id, owner, metadata, head_id, searchable_values)
         VALUES ($1, $2, jsonb_build_object('n', $5::int), $1, $3::text::jsonb))
       INSERT INTO tidemark.checkpoints (checkpoint_id, thread_id, owner, run_id, attempt, kind, format, state, event_seq)
       VALUES ($1, $1, $2, $1, 1, 'turn', 'command', $4, 0)`,
      [randomUUID(), owner, index(values), toBytes({ v: { values, tasks: [] } }), n],
    );
  }
}

async function search(owner: string, values: object, page = {}): Promise<number[]> {
  const query = { values, sort_by: "created_at", sort_order: "asc", limit: 1000, offset: 0, ...page };
  return (await searchThreads(db, { owner }, "metadata", query)).map(({ metadata }) => metadata.n);
}

beforeAll(async () => {
  db = await openDatabase("postgres");
  await migrate(db, MIGRATIONS.slice(0, 11));
  const states = Array.from({ length: OLD_THREADS }, (_, n) => ({ n, log: [n % 100, n % 3 ? LONG : ""] }));
  await store("old", states, ({ n, log }) => JSON.stringify(log[1] ? { n } : { n, log }));
  await migrate(db);
  return () => db.close();
});

test("threads stored before the index noted what it leaves out are found, before and after it is rewritten", async () => {
  const check = async () => {
    expect(await search("old", { log: [7] })).toEqual([7, 107, 207, 307, 407, 507]);
    expect(await search("old", { log: [7] }, { offset: 2, limit: 2, sort_order: "desc" })).toEqual([307, 207]);
    expect(await search("old", { log: [7], n: 107 })).toEqual([107]);
    expect(await countThreads(db, { owner: "old" }, { values: { log: [] } })).toBe(OLD_THREADS);
  };
  await check();
  await reindexValues(db, new AbortController().signal);
  expect(await db.query("SELECT FROM tidemark.threads WHERE searchable_values @> $1::text::jsonb", [OUTDATED])).toEqual(
    [],
  );
  await check();
  for (const sort_by of THREAD_ORDERS) expect(await search("old", { log: [] }, { sort_by })).toHaveLength(OLD_THREADS);
});

test("a value is found however long it is, and however many come before it", async () => {
  const crowd = (count) => Object.fromEntries(Array.from({ length: count }, (_, n) => [`k${n}`, "y".repeat(1000)]));
  const crowded = (count) => ({
    ...crowd(count),
    ...Object.fromEntries([...Array(99).keys()].map((n) => [`s${n}`, n])),
    last: 1,
  });
  await store(
    "new",
    [{ text: LONG }, { text: `${LONG.slice(1)}z` }, { "a\0": { b: 1, LONG } }, crowded(17), crowded(900)],
    searchableValues,
  );
  expect(await search("new", { text: LONG })).toEqual([0]);
  expect(await search("new", { text: "x" })).toEqual([]);
  expect(await search("new", { "a\0": { b: 1 } })).toEqual([2]);
  expect(await search("new", { last: 1 })).toEqual([3, 4]);
  expect(await search("new", crowd(18))).toEqual([4]);
});

test("a state that is read matches exactly when PostgreSQL says that it would", async () => {
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      fc.constantFrom(1, "1", null),
      fc.array(tie("value"), { maxLength: 2 }),
      fc.dictionary(fc.constantFrom("a", "constructor"), tie("value")),
    ),
  }));
  const agrees = fc.asyncProperty(value, value, async (whole, part) => {
    const [row] = await db.query(
      "SELECT $1::text::jsonb @> $2::text::jsonb AS holds",
      [{ whole }, { whole: part }].map(toSearchable),
    );
    expect(containsValues({ whole }, { whole: part })).toBe(row.holds);
  });
  await fc.assert(agrees, { seed: 1, numRuns: 1000 });
});
