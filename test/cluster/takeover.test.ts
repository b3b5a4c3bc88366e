import { describe, test } from "vitest";
import { descendants, isAlive } from "../support/processes.js";
import { bash } from "../support/server.js";
import { until } from "../support/until.js";
import { replicaIdOf } from "./cluster.js";
import { AGENTS, begin, clusterFor, graphs, heldGraph, wasTold } from "./scenario.js";
import { announcedAttempts, subscribe } from "./subscriber.js";

describe.concurrent("after SIGKILL", () => {
  test("a Claude turn that was between a tool call and its result goes on from its last step", async (context) => {
    const { expect } = context;
    const { cluster, model } = await clusterFor(context, AGENTS, {
      script: (request) => {
        const step = request.toolResults.length;
        if (step === 0) return bash("mkdir -p deep/er && cd deep/er && echo first >> /workspace/log");
        if (step === 1) return bash(`echo second >> /workspace/log; ${wasTold(request) ? "" : "sleep 600"}`);
        return "Done.";
      },
    });
    const [first, api] = await Promise.all([cluster.add(), cluster.add(["--role", "api"])]);
    const run = await begin(api, "coder");
    const steady = subscribe(() => api.url, run);
    let next = first;
    const moving = subscribe(() => next.url, run);
    await api.saw(run, "sleep 600");
    next = await cluster.add();
    const sandbox = descendants(first.process.child.pid);
    expect(sandbox.length).toBeGreaterThan(2);

    await first.end("SIGKILL");
    await until(() => !sandbox.some(isAlive));

    const ended = await api.ended(run);
    expect(ended).toMatchObject({ status: "success", attempt: 2, reply: "Done.", error: null });
    expect(ended.values.messages.map((message) => message.type).join()).toBe("human,ai,tool,ai,tool,ai");
    expect(await next.file(run, "log")).toBe("first\nsecond\n");
    // The scripted model refuses a history with an unanswered tool call before it records the request.
    expect(model.requests.map((request) => [request.toolResults.length, wasTold(request)])).toEqual([
      [0, false],
      [1, false],
      [1, true],
      [2, true],
    ]);
    expect(JSON.stringify(model.requests[2].body)).not.toContain("sleep 600");

    const frames = await steady;
    expect(await moving).toEqual(frames);
    expect(await subscribe(() => next.url, run)).toEqual(frames);
    expect(announcedAttempts(frames)).toEqual([1, 2]);
    const restored = frames[frames.findLastIndex((frame) => frame.event === "metadata") + 1];
    expect(JSON.parse(restored.data).messages).toEqual(ended.values.messages.slice(0, 3));
  });

  test("a command starts again from the files of the turn before", async (context) => {
    const { expect } = context;
    const { cluster } = await clusterFor(context, AGENTS);
    const first = await cluster.add();
    const thread = await first.thread();
    await first.turn(thread, "shell", "echo one >> log");
    await first.arm("outcome.before-commit", "SIGKILL");
    const run = await first.submit(thread, "shell", "echo two >> log; cat log");
    await first.process.exited;

    const second = await cluster.add();
    expect(await second.ended(run)).toMatchObject({ status: "success", attempt: 2, reply: "one\ntwo\n" });
    expect(await second.file(run, "log")).toBe("one\ntwo\n");
  });

  test("a run whose outcome was committed is not run again, and the next one starts", async (context) => {
    const { expect } = context;
    const { cluster } = await clusterFor(context, AGENTS);
    const [first, api] = await Promise.all([cluster.add(), cluster.add(["--role", "api"])]);
    await first.arm("outcome.committed", "SIGKILL");
    const run = await begin(api, "shell", "echo one >> log");
    const queued = await api.submit(run.thread_id, "shell", "cat log");
    await first.process.exited;
    expect(await api.ended(run)).toMatchObject({ status: "success", attempt: 1 });
    await cluster.add();
    expect(await api.ended(queued)).toMatchObject({ status: "success", reply: "one\n" });
  });

  test("a graph is taken over because its lock is free, and repeats only the step that was cut off", async (context) => {
    const { expect } = context;
    const { cluster } = await clusterFor(context, graphs("count"));
    const first = await cluster.add();
    const { run, taken, release } = await heldGraph(first, 4);
    await until(async () => (await cluster.sql("SELECT FROM tidemark.workers WHERE locked")).length);
    await first.end("SIGKILL");
    release();

    // Its silence is kept too short for the rule that needs no lock.
    const hold = "UPDATE tidemark.workers SET seen_at = now() - interval '2 seconds' WHERE replica_id = $1 RETURNING 1";
    const [second] = await Promise.all([
      cluster.add(),
      until(async () => (await cluster.sql(hold, replicaIdOf(first))).length === 0),
    ]);
    const values = { log: ["0", "1", "2", "3"] };
    expect(await second.ended(run)).toMatchObject({ status: "success", attempt: 2, values });
    expect(taken()).toEqual([0, 1, 2, 3, 3]);
  });

  test("a run that kills its workers ends as an error, and its thread goes on", async (context) => {
    const { expect } = context;
    const { cluster } = await clusterFor(context, { ...graphs("suicide", "echo"), worker: { maxAttempts: 2 } });
    const [api, ...workers] = await Promise.all([cluster.add(["--role", "api"]), cluster.add(), cluster.add()]);
    const run = await begin(api, "suicide");
    const queued = await api.submit(run.thread_id, "echo", "still here");
    await Promise.all(workers.map((worker) => worker.process.exited));

    await cluster.add();
    // The dead workers get a minute in which to report that they were only cut off.
    await until(async () => (await cluster.attempts(run))?.lost_attempts === 2);
    await cluster.sql("UPDATE tidemark.silent_attempts SET counted_at = counted_at - interval '1 minute'");
    expect(await api.ended(run)).toMatchObject({ status: "error", attempt: 2, error: { error: "TooManyAttempts" } });
    expect(await api.ended(queued)).toMatchObject({ status: "success", reply: "still here" });
  });
});
