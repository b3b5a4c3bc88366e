import { randomUUID } from "node:crypto";
import { expect, onTestFinished, test } from "vitest";
import { openDatabase } from "../../../test/support/databases.js";
import { toBytes } from "../../platform/db/lossless.js";
import { MIGRATIONS, migrate } from "../../platform/db/migrate.js";
import { sortByGiver } from "./own-settings.js";

const FIRST_RELEASE = MIGRATIONS.slice(0, 11);

test("the values that a shared thread and its fork stored together go back to those who gave them", async () => {
  const db = await openDatabase("postgres");
  onTestFinished(() => db.close());
  await migrate(db, FIRST_RELEASE);
  const [shared, fork, alone] = [randomUUID(), randomUUID(), randomUUID()];
  await db.query("INSERT INTO tidemark.threads (thread_id, owner, metadata) SELECT unnest($1::uuid[]), 'alice', '{}'", [
    [shared, fork, alone],
  ]);
  await db.query(
    "INSERT INTO tidemark.audit_log (owner, action, details) VALUES ('alice', 'thread.share', $1::text::jsonb)",
    [JSON.stringify({ thread_id: shared, group: "team", access: "write" })],
  );
  for (const [identity, configurable] of Object.entries({
    alice: { a: 1, both: "hers" },
    bob: { b: 2, both: "his" },
  })) {
    await db.query(
      `WITH run AS (
         INSERT INTO tidemark.runs (run_id, thread_id, owner, assistant_id, graph_id, multitask_strategy, metadata,
           request, not_before)
         VALUES ($1, $2, 'alice', $1, 'graph', 'enqueue', '{}', $4, now()))
       INSERT INTO tidemark.checkpoints (checkpoint_id, thread_id, owner, run_id, attempt, kind, format, state, event_seq)
       SELECT $1, unnest(ARRAY[$2, $3::uuid]), 'alice', $1, 1, 'turn', 'graph', '', 0`,
      [randomUUID(), shared, fork, toBytes({ config: { configurable }, user: { identity } })],
    );
  }
  await migrate(db);

  const stored = { a: 1, b: 2, both: "his", ofDeletedRun: 3 };
  const sorted = async (thread: string) => Object.fromEntries(await sortByGiver(db, thread, stored));
  const apart = { alice: { a: 1 }, bob: { b: 2, both: "his" } };
  expect([await sorted(shared), await sorted(fork), await sorted(alone)]).toEqual([apart, apart, { alice: stored }]);
});
