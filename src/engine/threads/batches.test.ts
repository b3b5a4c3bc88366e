import { randomUUID } from "node:crypto";
import { beforeAll, expect, test } from "vitest";
import { openDatabase } from "../../../test/support/databases.js";
import { until } from "../../../test/support/until.js";
import type { Database } from "../../platform/db/database.js";
import { deleteInBatches } from "../../platform/db/deletion.js";
import { migrate } from "../../platform/db/migrate.js";
import { inBatches } from "./batches.js";
import { lockThread } from "./lock.js";

let db: Database;
beforeAll(async () => {
  db = await openDatabase("postgres");
  await migrate(db);
  return () => db.close();
});

function createThreads(owner: string, count: number): Promise<{ thread_id: string }[]> {
  const sql = `INSERT INTO tidemark.threads (thread_id, owner, metadata)
    SELECT gen_random_uuid(), $1, '{}' FROM generate_series(1, $2) RETURNING thread_id`;
  return db.query(sql, [owner, count]);
}

test("each item whose thread exists gets its turn, in order, over several commits", async () => {
  const threads = await createThreads("ada", 45);
  const gone = { thread_id: randomUUID() };
  const seen: { thread_id: string }[] = [];
  const transactions = new Set();
  await inBatches(db, [gone, ...threads.slice(0, 2), gone, ...threads.slice(2)], async (tx, { threadId }) => {
    seen.push({ thread_id: threadId });
    transactions.add(tx);
  });
  expect(seen).toEqual(threads);
  expect(transactions.size).toBeGreaterThanOrEqual(4);
});

test("no thread is held while another is waited for", async () => {
  const [free, busy] = await createThreads("bob", 2);
  const committed: string[] = [];
  const { batches } = await db.transaction(async (tx) => {
    await lockThread(tx, busy.thread_id);
    const batches = inBatches(db, [free, busy], async (tx, { threadId }) =>
      tx.afterCommit(() => committed.push(threadId)),
    );
    await until(() => committed.length > 0);
    expect(await lockThread(tx, free.thread_id)).toBeDefined();
    return { batches };
  });
  await batches;
  expect(committed).toEqual([free.thread_id, busy.thread_id]);
});

test("a deletion in batches takes all that matches, and nothing else", async () => {
  await Promise.all([createThreads("many", 450), createThreads("one", 1)]);
  await deleteInBatches(db, { table: "tidemark.threads", where: "owner = $1", values: ["many"] });
  expect(await db.query("SELECT owner FROM tidemark.threads WHERE owner IN ('many', 'one')")).toEqual([
    { owner: "one" },
  ]);
});
