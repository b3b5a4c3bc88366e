import pg from "pg";
import { type TestContext, test } from "vitest";
import { startLink } from "../../../test/cluster/link.js";
import { startPgBouncer } from "../../../test/support/pgbouncer.js";
import { createDatabase, queryOnce } from "../../../test/support/postgres.js";
import { until } from "../../../test/support/until.js";
import { Connections } from "./connections.js";

const WAYS = ["directly", "behind a pooler", "with no statements shown"];
const UNAVAILABLE = { name: "DatabaseUnavailable" };

/** A pool with four open connections, through a link, to a database with an empty table. */
async function open({ onTestFinished }: TestContext, way = "directly") {
  const url = await createDatabase();
  await queryOnce(url, "CREATE TABLE notes (note text)");
  if (way === "with no statements shown") {
    await queryOnce(url, `ALTER DATABASE ${new URL(url).pathname.slice(1)} SET track_activities = off`);
  }
  const pooler = way === "behind a pooler" ? await startPgBouncer(url) : undefined;
  onTestFinished(() => pooler?.stop());
  const link = await startLink(pooler?.url ?? url);
  onTestFinished(link.close);
  // It has no listener for errors, like many an application's.
  const pool = new pg.Pool({ connectionString: link.url, idleTimeoutMillis: 0 });
  for (const client of await Promise.all([0, 1, 2, 3].map(() => pool.connect()))) client.release();
  onTestFinished(() => pool.on("error", () => {}).end());
  return { db: new Connections(pool), link, url, notes: () => queryOnce(url, "SELECT note FROM notes") };
}

test.concurrent.for(WAYS)("one silent connection fails one statement, %s", async (way, context) => {
  const { db, link } = await open(context, way);
  link.silence();
  await context.expect(db.query("SELECT 1")).rejects.toMatchObject(UNAVAILABLE);
  await Promise.all([0, 1, 2, 3].map(() => db.query("SELECT 1")));
});

test.concurrent.for(WAYS)("a slow statement runs once, to its end, %s", async (way, context) => {
  const { db, notes } = await open(context, way);
  await db.query("INSERT INTO notes SELECT 'slow' FROM pg_sleep(7)");
  context.expect(await notes()).toEqual([{ note: "slow" }]);
});

test.concurrent.for(WAYS.slice(0, 2))("a silent transaction loses its locks, %s", async (way, context) => {
  const { db, link, notes } = await open(context, way);
  const lost = db.transaction("LOCK notes", async (tx) => {
    await tx.query("INSERT INTO notes VALUES ('lost')");
    link.silence();
  });
  await context.expect(lost).rejects.toMatchObject(UNAVAILABLE);
  context.expect(await notes()).toEqual([]);
});

test.concurrent.for(["go silent after the commit", "lose the commit's answer"] as const)(
  "a transaction that committed has succeeded, though the link should %s",
  async (mishap, context) => {
    const { db, link, notes } = await open(context);
    const failed = link.failAt("COMMIT\0", mishap);
    const written = await db.transaction("", (tx) => tx.query("INSERT INTO notes VALUES ('once') RETURNING note"));
    await failed;
    context.expect([written, await notes()]).toEqual([[{ note: "once" }], [{ note: "once" }]]);
  },
);

test.concurrent("a statement fails when new connections get no answer either", async (context) => {
  const { db, link } = await open(context);
  const mend = link.partition();
  await context.expect(db.query("SELECT 1")).rejects.toMatchObject(UNAVAILABLE);
  mend();
  await db.query("SELECT 1");
});

test.concurrent("severing ends a statement that is being worked on, and refuses the next", async (context) => {
  const { db, url } = await open(context);
  const slow = db.query("SELECT pg_sleep(60)");
  const sleepers = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
  await until(async () => (await queryOnce(url, sleepers)).length === 1);
  db.sever();
  for (const statement of [slow, db.query("SELECT 1")]) {
    await context.expect(statement).rejects.toMatchObject({ name: "ShuttingDown" });
  }
});
