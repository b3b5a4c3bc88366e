import pg from "pg";
import { type TestContext, test } from "vitest";
import type { Server } from "../support/server.js";
import { until } from "../support/until.js";
import { startLink } from "./link.js";
import { clusterFor, graphs, heldGraph } from "./scenario.js";

const LOCK_HOLDER = `SELECT pid FROM pg_locks JOIN pg_stat_activity USING (pid)
  WHERE datname = current_database() AND locktype = 'advisory' AND query LIKE 'LISTEN%'`;

async function linkedReplica(context: TestContext) {
  const worker = { maxAttempts: 1, drainSeconds: 1 };
  const { cluster } = await clusterFor(context, { ...graphs("count", "echo"), worker });
  const link = await startLink(cluster.databaseUrl);
  context.onTestFinished(link.close);
  return { cluster, link, replica: await cluster.add([], link.url) };
}

async function readiness(replica: Server): Promise<string> {
  const response = await replica.fetch("/ready");
  return `${response.status} ${(await response.json()).message ?? ""}`.trim();
}

test.concurrent("work goes on when the open connections go silent, and a partition does not hold up SIGTERM", async (context) => {
  const { expect } = context;
  const { cluster, link, replica } = await linkedReplica(context);
  const { run, taken, release } = await heldGraph(replica, 3);
  const lockHolder = async () => (await cluster.sql(LOCK_HOLDER))[0]?.pid;
  const silenced = await until(lockHolder);
  link.silence();
  release();
  await until(async () => (await cluster.sql("SELECT FROM tidemark.runs WHERE status = 'success'")).length === 1);
  await until(async () => (await readiness(replica)) === "200");
  expect(await replica.ended(run)).toMatchObject({ attempt: 1, values: { log: ["0", "1", "2"] } });
  expect(taken()).toEqual([0, 1, 2]);
  // Left with the silent session, the replica's lock would not come free at its death.
  await until(async () => ![silenced, undefined].includes(await lockHolder()));

  // The answer to a submission's commit is lost, and the client, which would send it again, never hears of that.
  const thread = await replica.thread();
  const lost = link.failAt("INSERT INTO tidemark.runs", "go silent after the commit");
  const submitted = await replica.fetch(`/threads/${thread}/runs`, {
    json: { assistant_id: "count", input: { steps: 1 } },
  });
  await lost;
  expect(submitted.status).toBe(200);
  expect(await replica.ended(await submitted.json())).toMatchObject({ status: "success" });

  await heldGraph(replica, 2);
  link.partition();
  expect(await readiness(replica)).toBe("503 The database does not answer.");
  expect((await replica.end()).code).toBe(0);
});

test.concurrent("readiness names a background job that is stuck, until it goes on", async (context) => {
  const { cluster, replica } = await linkedReplica(context);
  const holder = new pg.Client(cluster.databaseUrl);
  await holder.connect();
  context.onTestFinished(() => holder.end());
  await holder.query("BEGIN; LOCK tidemark.outbox");
  await until(async () => /^503 .*"outbox" has been waiting for \d+ s/.test(await readiness(replica)));
  await holder.query("COMMIT");
  await until(async () => (await readiness(replica)) === "200");
  // Its statement waited for the lock all that time, and was not taken for a silent one.
  context.expect(replica.process.output.stderr).not.toContain("went silent");
});
