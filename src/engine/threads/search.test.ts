import { beforeAll, expect, test } from "vitest";
import { openDatabase } from "../../../test/support/databases.js";
import { THREAD_ORDERS } from "../../client/wire/threads.js";
import type { Database } from "../../platform/db/database.js";
import { allItems } from "../../platform/db/listing.js";
import { migrate } from "../../platform/db/migrate.js";
import { countThreads, searchThreads, type ThreadFilter } from "./search.js";
import { leftOut } from "./searchable-values.js";
import { ThreadStates } from "./states.js";
import { getThread, Threads } from "./threads.js";

const THREADS = 100_000;
const principal = { owner: "local" };
const id = (n: number) => `00000000-0000-4000-8000-${String(n).padStart(12, "0")}`;
const ID = "('00000000-0000-4000-8000-' || lpad(n::text, 12, '0'))::uuid";

let db: Database;
beforeAll(async () => {
  db = await openDatabase("postgres");
  await migrate(db);
  // Building an index afterwards takes a fraction of the time that filling it row by row does.
  const indexes = await db.query<{ indexname: string; indexdef: string }>(
    "SELECT indexname, indexdef FROM pg_indexes WHERE tablename = 'threads' AND indexname <> 'threads_pkey'",
  );
  await db.script(`
    ${indexes.map(({ indexname }) => `DROP INDEX tidemark.${indexname};`).join("")}
    INSERT INTO tidemark.threads (thread_id, owner, status, metadata, searchable_values, head_id, ttl,
      created_at, updated_at, state_updated_at)
    SELECT ${ID}, 'local', CASE WHEN n % 1000 = 0 THEN 'error' WHEN n % 20 = 0 THEN 'interrupted' ELSE 'idle' END,
      jsonb_build_object('graph_id', 'chat', 'user', n % 5000), 
      jsonb_build_object('order', n) || '${leftOut("messages", [])}', ${ID}, NULL,
      to_timestamp(n), to_timestamp(n * 7919 % ${THREADS}), to_timestamp(n * 6007 % ${THREADS})
    FROM generate_series(1, ${THREADS}) AS n;
    INSERT INTO tidemark.checkpoints (checkpoint_id, thread_id, owner, run_id, attempt, kind, format, state, event_seq)
    SELECT thread_id, thread_id, owner, thread_id, 1, 'turn', 'command', '{"v": {"values": {"n": 1}, "tasks": []}}', 0
    FROM tidemark.threads;
    ${indexes.map(({ indexdef }) => `${indexdef};`).join("")}
    ANALYZE tidemark.threads, tidemark.checkpoints`);
  return () => db.close();
});

interface Plan {
  "Relation Name"?: string;
  "Actual Rows": number;
  "Rows Removed by Filter"?: number;
  Plans?: Plan[];
}

/** How many rows of tables the database looks at to run a statement. */
async function rowsRead(text: string, values: readonly unknown[] = []): Promise<number> {
  const count = (plan: Plan): number =>
    (plan["Relation Name"] ? plan["Actual Rows"] + (plan["Rows Removed by Filter"] ?? 0) : 0) +
    (plan.Plans ?? []).reduce((sum, child) => sum + count(child), 0);
  const [row] = await db.query<{ "QUERY PLAN": { Plan: Plan }[] }>(`EXPLAIN (ANALYZE, FORMAT JSON) ${text}`, values);
  return count(row["QUERY PLAN"][0].Plan);
}

/** The most rows that any one statement of `work` looks at. */
async function mostRead(work: (watched: Database) => Promise<unknown>): Promise<number> {
  const read: number[] = [];
  const query = async (text: string, values?: unknown[]) => {
    read.push(await rowsRead(text, values));
    return db.query(text, values);
  };
  await work({ ...db, query } as Database);
  return Math.max(...read);
}

const narrow: ThreadFilter[] = [
  { ids: [id(5), id(99_000)] },
  { status: "error" },
  { status: "busy" },
  { metadata: { user: 17 } },
  { metadata: { user: "nobody" } },
  { values: { order: 54_321 } },
  { status: "idle", metadata: { graph_id: "chat", user: 17 } },
];
const wide: ThreadFilter[] = [{}, { status: "idle" }, { status: "interrupted" }, { metadata: { graph_id: "chat" } }];

test.each([...narrow, ...wide])("a search for %j reads few of 100,000 threads, in every order", async (filter) => {
  for (const sort_by of THREAD_ORDERS) {
    for (const sort_order of ["asc", "desc"] as const) {
      const search = (db) =>
        searchThreads(db, principal, "*", { ...filter, sort_by, sort_order, limit: 11, offset: 0 });
      expect(await mostRead(search), `${sort_by} ${sort_order}`).toBeLessThan(THREADS / 100);
    }
  }
});

test.each(narrow)("a count of %j reads only what it counts", async (filter) => {
  expect(await mostRead((db) => countThreads(db, principal, filter))).toBeLessThanOrEqual(100);
});

test("a thread's state and history are found without a scan", async () => {
  const most = await mostRead(async (watched) => {
    const thread = await getThread(watched, principal, id(77_777));
    const states = new ThreadStates(watched, new Map());
    expect((await states.head(thread)).values).toEqual({ n: 1 });
    expect(await allItems(states.checkpoints(thread, { limit: 10 }))).toHaveLength(1);
  });
  expect(most).toBe(1);
});

test("a thread that stops matching before it is read gives its place to the next", async () => {
  const query = { status: "error", sort_by: "thread_id", sort_order: "asc", limit: 2, offset: 0 } as const;
  const page = await new Threads(db, () => {}).search(principal, query, async function* (threads) {
    yield* threads.map(({ thread_id }) => thread_id);
  });
  const setStatus = (status: string) =>
    db.query("UPDATE tidemark.threads SET status = $2 WHERE thread_id = $1", [id(1000), status]);
  await setStatus("idle");
  const found = await allItems(page);
  await setStatus("error");
  expect(found).toEqual([id(2000), id(3000)]);
});
