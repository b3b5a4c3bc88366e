import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, type TestContext, test } from "vitest";
import { startMinio } from "../support/minio.js";
import { noticed } from "../support/notices.js";
import { startPgBouncer } from "../support/pgbouncer.js";
import { startPostgres } from "../support/postgres.js";
import { descendants, isStopped } from "../support/processes.js";
import { until } from "../support/until.js";
import type { Cluster } from "./cluster.js";
import { startLink } from "./link.js";
import { AGENTS, begin, bucketUrl, clusterFor, graphs, heldGraph, heldTurn, logged, THREE_STEPS } from "./scenario.js";
import { subscribe } from "./subscriber.js";

const LISTENERS = "FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'LISTEN%'";

const ONE_ATTEMPT = { worker: { maxAttempts: 1 } };

async function expectSoundStore({ expect }: TestContext, cluster: Cluster) {
  expect(await cluster.maintain("verify", "--deep")).toMatchObject({ ok: true });
}

describe.concurrent("PostgreSQL", () => {
  test.for([
    ["restarts", "stop", false],
    ["crashes", "crash", false],
    ["is down for longer than a worker may be silent", "stop", true],
  ] as const)("%s in the middle of a run, and nothing is lost", async ([, how, long], context) => {
    const { expect } = context;
    const postgres = await startPostgres();
    context.onTestFinished(postgres.crash);
    const turn = heldTurn();
    const { cluster, model } = await clusterFor(
      context,
      { ...AGENTS, ...ONE_ATTEMPT },
      { ...turn, databaseUrl: postgres.url },
    );
    const [worker, api] = await Promise.all([cluster.add(), cluster.add(["--role", "api"])]);
    const run = await begin(api, "coder");
    const queued = await api.submit(run.thread_id, "coder", "again");
    const [frames, joined] = [subscribe(() => api.url, run), api.ended(run)];
    await turn.held;

    await postgres[how]();
    turn.release();
    const refusal = await api.fetch(`/threads/${run.thread_id}`);
    expect([refusal.status, (await refusal.json()).error]).toEqual([503, "DatabaseUnavailable"]);
    if (long) await logged(worker, "Run frozen");
    await postgres.restart();

    expect(await joined).toMatchObject({ status: "success", reply: "Done.", ...(long && { attempt: 1 }) });
    expect(await api.file(await api.ended(queued), "log")).toBe(THREE_STEPS + THREE_STEPS);
    expect(model.requests.filter((request) => request.toolResults.length === 0)).toHaveLength(2);
    expect(await frames).toEqual(await subscribe(() => worker.url, run));
    await expectSoundStore(context, cluster);
  });

  test("is out of one replica's reach, and its run's only attempt is not used up", async (context) => {
    const { expect } = context;
    const { cluster } = await clusterFor(context, { ...AGENTS, ...ONE_ATTEMPT });
    const link = await startLink(cluster.databaseUrl);
    context.onTestFinished(link.close);
    const cutOff = await cluster.add([], link.url);
    const run = await begin(cutOff, "shell", "echo started; sleep 600");
    await cutOff.saw(run, "started");
    const mend = link.cut();
    const other = await cluster.add();
    await until(async () => (await cluster.attempts(run))?.lost_attempts === 1);
    await until(() => descendants(cutOff.process.child.pid).some(isStopped));

    mend();
    await until(async () => (await cluster.attempts(run))?.attempt === 2);
    expect(await cluster.attempts(run)).toEqual({ attempt: 2, lost_attempts: 0 });
    await logged(cutOff, "Attempt abandoned");
    expect((await other.client.runs.get(run.thread_id, run.run_id)).status).toBe("running");
  });

  test.for(["lives on", "is restarted"])(
    "is away while a graph's replica %s, which does not count",
    async (how, context) => {
      const { cluster } = await clusterFor(context, { ...graphs("count"), ...ONE_ATTEMPT });
      const link = await startLink(cluster.databaseUrl);
      context.onTestFinished(link.close);
      const replica = await cluster.add([], link.url);
      const { run, release } = await heldGraph(replica, 2);
      const mend = link.cut();
      if (how === "lives on") await logged(replica, "Attempt abandoned");
      else await until(() => existsSync(join(replica.dataDir, "cut-off"))).then(() => replica.end("SIGKILL"));
      mend();
      release();
      if (how === "is restarted") await replica.start();
      context
        .expect(await replica.ended(run))
        .toMatchObject({ status: "success", attempt: 2, values: { log: ["0", "1"] } });
    },
  );

  test("drops the LISTEN connections, and streams go on while they come back", async (context) => {
    const { expect } = context;
    const turn = heldTurn();
    const { cluster } = await clusterFor(context, AGENTS, turn);
    const [worker, api] = await Promise.all([cluster.add(), cluster.add(["--role", "api"])]);
    const run = await begin(api, "coder");
    const frames = subscribe(() => api.url, run);
    await turn.held;
    const listeners = async () => (await cluster.sql(`SELECT pid ${LISTENERS}`)).map((row) => row.pid);
    await until(async () => (await listeners()).length === 2);
    const dropped = (await cluster.sql(`SELECT pid, pg_terminate_backend(pid) ${LISTENERS}`)).map((row) => row.pid);
    turn.release();

    expect(await frames).toEqual(await subscribe(() => worker.url, run));
    expect(await api.ended(run)).toMatchObject({ status: "success", attempt: 1 });
    await until(async () => (await listeners()).filter((pid) => !dropped.includes(pid)).length === 2);
  });
});

describe.concurrent("behind PgBouncer in transaction mode", () => {
  test.for(["with", "without"])("%s a listen URL, runs finish and are taken over", async (direct, context) => {
    const { expect } = context;
    const turn = heldTurn();
    const { cluster } = await clusterFor(context, AGENTS, turn);
    const pooler = await startPgBouncer(cluster.databaseUrl);
    context.onTestFinished(pooler.crash);
    const flags = direct === "with" ? ["--database-listen-url", cluster.databaseUrl] : [];
    const replicas = await Promise.all([cluster.add(flags, pooler.url), cluster.add(flags, pooler.url)]);
    const run = await begin(replicas[0], "coder");
    await turn.held;
    const owner = await cluster.ownerOf(run);
    const other = replicas[1 - replicas.indexOf(owner)];
    const frames = subscribe(() => other.url, run);
    const echo = async (number: number) => other.ended(await begin(replicas[number % 2], "shell", `echo ${number}`));
    const echoes = await Promise.all([0, 1, 2, 3, 4, 5].map(echo));
    expect(echoes.map(({ reply }) => reply).join("")).toBe("0\n1\n2\n3\n4\n5\n");

    await owner.arm("step.in-commit", "SIGSTOP");
    await pooler.restart();
    turn.release();
    expect(await other.ended(run)).toMatchObject({ status: "success", attempt: 2 });
    expect(await other.file(run, "log")).toBe(THREE_STEPS);
    expect(await frames).toEqual(await subscribe(() => other.url, run));
    await expectSoundStore(context, cluster);
  });
});

describe.concurrent("a store outage", () => {
  async function outage(context: TestContext, retrySeconds?: number) {
    const minio = await startMinio();
    context.onTestFinished(minio.crash);
    const turn = heldTurn();
    const store = bucketUrl(await minio.createBucket());
    const { cluster } = await clusterFor(context, { ...AGENTS, checkpoints: { retrySeconds } }, { ...turn, store });
    const replica = await cluster.add();
    const run = await begin(replica, "coder");
    await turn.held;
    await minio.crash();
    // Continuing a process that is running does nothing, so this only reports the point.
    const upload = await replica.arm("pack.leased", "SIGCONT");
    turn.release();
    await upload.reached();
    return { minio, cluster, replica, run };
  }

  test("only delays the run, whose watchers are told why", async (context) => {
    const { minio, cluster, replica, run } = await outage(context);
    await noticed(replica, run, "is waiting for the checkpoint store");
    context.expect(await replica.file(run, "log", "&partial=true")).toBe(503);
    await minio.restart();
    context.expect(await replica.ended(run)).toMatchObject({ status: "success", attempt: 1 });
    await noticed(replica, run, "no longer waiting");
    context.expect(await replica.file(run, "log")).toBe(THREE_STEPS);
    await expectSoundStore(context, cluster);
  });

  test("only delays the end of a run that is stopped meanwhile, which keeps its files", async (context) => {
    const { minio, replica, run } = await outage(context);
    await noticed(replica, run, "is waiting for the checkpoint store");
    await replica.client.runs.cancel(run.thread_id, run.run_id);
    await minio.restart();
    await replica.client.runs.cancel(run.thread_id, run.run_id, true);
    context.expect(await replica.file(run, "log", "&partial=true")).toMatch(/^0\n1\n/);
  });

  test("does not keep a run that has yet to start from being cancelled, or from timing out", async (context) => {
    const { expect } = context;
    const minio = await startMinio();
    context.onTestFinished(minio.crash);
    const agents = { ...AGENTS.agents, hasty: { type: "command", timeoutSeconds: 1 } };
    const { cluster } = await clusterFor(context, { agents }, { store: bucketUrl(await minio.createBucket()) });
    const replica = await cluster.add();
    const { thread_id } = await replica.ended(await begin(replica, "shell", "echo kept > log"));
    await minio.crash();
    const run = await replica.submit(thread_id, "shell", "true");
    await noticed(replica, run, "is waiting for the checkpoint store");
    await replica.client.runs.cancel(thread_id, run.run_id);
    expect((await replica.ended(run)).status).toBe("interrupted");
    expect((await replica.turn(thread_id, "hasty", "true")).status).toBe("timeout");
  });

  test("longer than retrySeconds fails the run, and the thread keeps its last step", async (context) => {
    const { expect } = context;
    const { minio, cluster, replica, run } = await outage(context, 1);
    const failure = { status: "error", error: { error: "CheckpointStoreUnavailable" } };
    expect(await replica.ended(run)).toMatchObject(failure);
    await logged(replica, "Run stopped");
    await minio.restart();
    const next = await replica.turn(run.thread_id, "coder", "again");
    expect(await replica.file(next, "log")).toBe(`0\n${THREE_STEPS}`);
    await expectSoundStore(context, cluster);
  });
});
