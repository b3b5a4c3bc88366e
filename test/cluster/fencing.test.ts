import { describe, test } from "vitest";
import { SILENCE_MS } from "../../src/engine/queue/liveness.js";
import { descendants, isAlive, isStopped } from "../support/processes.js";
import { until } from "../support/until.js";
import { replicaIdOf } from "./cluster.js";
import { startLink } from "./link.js";
import { AGENTS, begin, clusterFor, graphs, heldTurn, logged, THREE_STEPS } from "./scenario.js";
import { announcedAttempts, subscribe } from "./subscriber.js";

/** As it is sent to the database, inside an array. */
const LAST_EVENT = String.raw`\"event\":\"completed\"`;

describe.concurrent("a run", () => {
  test("stays with a replica that loses its lock, or stalls for a moment, while a tool is quiet", async (context) => {
    const { expect } = context;
    const { cluster } = await clusterFor(context, AGENTS);
    const link = await startLink(cluster.databaseUrl);
    context.onTestFinished(link.close);
    const owner = await cluster.add(["--database-listen-url", link.url]);
    const run = await begin(owner, "shell", "echo started; sleep 600");
    await owner.saw(run, "started");
    const seen = (condition: string) =>
      until(async () => {
        const sql = `SELECT FROM tidemark.workers WHERE replica_id = $1 AND ${condition}`;
        return (await cluster.sql(sql, replicaIdOf(owner))).length;
      });
    const stall = async () => {
      owner.process.child.kill("SIGSTOP");
      await until(() => descendants(owner.process.child.pid).some(isStopped));
      await seen("seen_at < now() - interval '2.5 seconds'");
      owner.process.child.kill("SIGCONT");
    };

    const mend = link.cut();
    await seen("NOT locked");
    const other = await cluster.add();
    await stall();
    mend();
    await seen("locked");
    await stall();
    await seen(`seen_at > (SELECT started_at FROM tidemark.runs) + interval '${SILENCE_MS + 2000} ms'`);
    await until(() => !descendants(owner.process.child.pid).some(isStopped));
    await other.client.runs.cancel(run.thread_id, run.run_id, true);
    expect(await cluster.attempts(run)).toEqual({ attempt: 1, lost_attempts: 0 });
  });

  test.for(["pack.leased", "step.before-commit", "step.in-commit", "outcome.in-commit"])(
    "is lost by a replica stopped at %s, whose late writes are refused",
    async (point, context) => {
      const { expect } = context;
      const turn = heldTurn();
      const { cluster } = await clusterFor(context, AGENTS, turn);
      const stalled = await cluster.add();
      const run = await begin(stalled, "coder");
      await turn.held;
      const other = await cluster.add();
      const sandbox = descendants(stalled.process.child.pid);
      const fault = await stalled.arm(point, "SIGSTOP");
      turn.release();
      await fault.reached();

      const ended = await other.ended(run);
      expect(ended).toMatchObject({ status: "success", attempt: 2 });
      await until(() => !sandbox.some(isAlive));
      const written = () =>
        cluster.sql(`SELECT head_id, last_seq, status, (SELECT count(*) FROM tidemark.checkpoints) AS checkpoints,
          (SELECT count(*) FROM tidemark.pack_leases) AS leases FROM tidemark.threads`);
      const before = await written();
      stalled.process.child.kill("SIGCONT");
      await logged(stalled, "Attempt abandoned");
      expect(await written()).toEqual(before);
      expect(await stalled.file(run, "log")).toBe(THREE_STEPS);

      await other.end();
      const next = await stalled.turn(run.thread_id, "coder", "again");
      expect(await stalled.file(next, "log")).toBe(THREE_STEPS + THREE_STEPS);
    },
  );

  test("is lost by a replica that stops half-way through sending a statement", async (context) => {
    const { expect } = context;
    const { cluster } = await clusterFor(context, AGENTS);
    const link = await startLink(cluster.databaseUrl);
    context.onTestFinished(link.close);
    const stalled = await cluster.add([], link.url);
    const stuck = link.failAt(LAST_EVENT, "stall half-way");
    const run = await begin(stalled, "shell", "echo once >> log; cat log");
    await stuck;
    stalled.process.child.kill("SIGSTOP");

    const other = await cluster.add();
    expect(await other.ended(run)).toMatchObject({ status: "success", attempt: 2, reply: "once\n" });
  });
});

describe.concurrent("an attempt", () => {
  test.for([
    ["an event", "content-block-delta"],
    ["its outcome", LAST_EVENT],
  ])("writes %s once when the answer to its commit is lost", async ([, text], context) => {
    const { expect } = context;
    const { cluster } = await clusterFor(context, AGENTS);
    const link = await startLink(cluster.databaseUrl);
    context.onTestFinished(link.close);
    const replica = await cluster.add([], link.url);
    const lost = link.failAt(text, "lose the commit's answer");
    const run = await begin(replica, "shell", "echo hello");
    await lost;
    const frames = await subscribe(() => replica.url, run);
    expect(frames.filter((frame) => frame.event === "messages")).toHaveLength(1);
    expect(announcedAttempts(frames)).toEqual([1]);
    expect(await replica.ended(run)).toMatchObject({ status: "success", reply: "hello\n" });
  });

  test("is not repeated when the agent's own connection fails, but is when its ending cannot be stored", async (context) => {
    const { cluster } = await clusterFor(context, graphs("refused", "echo"));
    const replica = await cluster.add();
    const run = await replica.client.runs.create(await replica.thread(), "refused", { input: { events: 0 } });
    const failure = { status: "error", attempt: 1, error: { message: "connect ECONNREFUSED" } };
    context.expect(await replica.ended(run)).toMatchObject(failure);

    await cluster.sql("ALTER TABLE tidemark.runs ADD CHECK (ended_at IS NULL OR attempt > 1) NOT VALID");
    const stranded = await replica.ended(await begin(replica, "echo"));
    context.expect(stranded.status).toBe("success");
    context.expect(await cluster.attempts(stranded)).toEqual({ attempt: 2, lost_attempts: 1 });
  });
});
