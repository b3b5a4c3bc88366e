import pg from "pg";
import { test } from "vitest";
import { startPgBouncer } from "../../../test/support/pgbouncer.js";
import { createDatabase, queryOnce } from "../../../test/support/postgres.js";
import { until } from "../../../test/support/until.js";
import { PostgresDatabase } from "./postgres.js";

const log = { debug() {}, info() {}, warn() {}, error() {} };

test.concurrent.for(["directly", "behind a pooler"])(
  "ends its own stalled sessions and no other application's, %s",
  async (how, { expect, onTestFinished }) => {
    const listenUrl = await createDatabase();
    const pooler = how === "directly" ? undefined : await startPgBouncer(listenUrl);
    onTestFinished(() => pooler?.stop());
    const url = pooler?.url ?? listenUrl;
    const db = await PostgresDatabase.connect({ url, listenUrl, poolSize: 4, log });
    onTestFinished(() => db.close());
    db.listen(() => {});
    // It has the server's user and application_name, and stalls first.
    const other = new pg.Client({ connectionString: url, application_name: "tidemark" }).on("error", () => {});
    await other.connect();
    onTestFinished(() => other.end());
    await other.query("BEGIN; SELECT pg_advisory_xact_lock(1)");
    const behindOther = db.query("SELECT pg_advisory_xact_lock(1)");
    const waiters = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
    await until(async () => (await queryOnce(listenUrl, waiters)).length === 1);

    const stalled = db.transaction(async (tx) => {
      await tx.script("SET LOCAL idle_in_transaction_session_timeout = 0; SELECT pg_advisory_xact_lock(2)");
      await db.query("SELECT pg_advisory_xact_lock(2)");
    });
    await expect(stalled).rejects.toMatchObject({ name: "DatabaseUnavailable" });
    await other.query("COMMIT");
    await behindOther;
  },
);
