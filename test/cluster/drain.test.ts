import { describe, test } from "vitest";
import { bash } from "../support/server.js";
import { AGENTS, begin, clusterFor, heldTurn, logged, THREE_STEPS, wasTold } from "./scenario.js";
import { announcedAttempts, subscribe } from "./subscriber.js";

describe.concurrent("SIGTERM", () => {
  test.for(["async", "sync", "exit"])(
    "hands a run with %s durability over after its step, and loses no attempt",
    async (durability, context) => {
      const { expect } = context;
      const turn = heldTurn({ storesSteps: durability !== "exit" });
      const config = { ...AGENTS, worker: { maxAttempts: 1, drainSeconds: 600 } };
      const { cluster, model } = await clusterFor(context, config, turn);
      const leaving = await cluster.add();
      const run = await leaving.submit(await leaving.thread(), "coder", "work", { durability });
      let next = leaving;
      const frames = subscribe(() => next.url, run);
      await turn.held;
      next = await cluster.add();

      const exited = leaving.end();
      await logged(leaving, "Stopping");
      expect((await leaving.fetch("/ok")).status).toBe(503);
      const accepted = await begin(leaving, "shell", "echo elsewhere");
      expect(await next.ended(accepted)).toMatchObject({ status: "success", attempt: 1 });
      expect(leaving.process.output.stderr).not.toContain(accepted.run_id);
      turn.release();

      expect((await exited).code).toBe(0);
      expect(await next.ended(run)).toMatchObject({ status: "success", reply: "Done." });
      expect(await cluster.attempts(run)).toEqual({ attempt: 2, lost_attempts: 0 });
      expect(await next.file(run, "log")).toBe(THREE_STEPS);
      expect(model.requests.map((request) => request.toolResults.length)).toEqual([0, 1, 2, 3]);
      expect(announcedAttempts(await frames)).toEqual([1, 2]);
    },
  );

  test("hands a long step over at the deadline, and loses no attempt", async (context) => {
    const { expect } = context;
    const config = { ...AGENTS, worker: { maxAttempts: 1, drainSeconds: 1 } };
    const { cluster } = await clusterFor(context, config, {
      script: (request) => {
        const step = request.toolResults.length;
        const wait = step === 1 && !wasTold(request) ? "; sleep 600" : "";
        return step < 3 ? bash(`echo ${step} >> log${wait}`) : "Done.";
      },
    });
    const leaving = await cluster.add();
    const run = await begin(leaving, "coder");
    await leaving.saw(run, "sleep 600");
    expect((await leaving.end()).code).toBe(0);

    const next = await cluster.add();
    expect(await next.ended(run)).toMatchObject({ status: "success", reply: "Done." });
    expect(await cluster.attempts(run)).toEqual({ attempt: 2, lost_attempts: 0 });
    expect(await next.file(run, "log")).toBe(THREE_STEPS);
  });
});
