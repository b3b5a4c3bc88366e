import { setTimeout as sleep } from "node:timers/promises";
import { deferred } from "../../src/platform/lifecycle/latch.js";
import { startScriptedModel } from "../../src/testing/index.js";
import { startPgBouncer } from "../../test/support/pgbouncer.js";
import { bash, type Server } from "../../test/support/server.js";
import { rounds } from "./figures.js";
import type { NewCluster, Part } from "./part.js";
import { now, read } from "./reader.js";

interface Times {
  signalled: number;
  /** When the tool's result reached a client, which is before the step is stored. */
  stepEnded: number;
  claimed: number;
  modelAsked: number;
}

/** Signals the owner of a Claude run during its second step. Replicas that listen through a pooler hold no lock. */
async function interrupt(
  newCluster: NewCluster,
  signal: NodeJS.Signals,
  count: number,
  pooled = false,
): Promise<Times[]> {
  let onRequest = (_step: number, _resumed: boolean): void => {};
  const model = await startScriptedModel(({ toolResults: { length: step }, body }) => {
    onRequest(step, JSON.stringify(body.messages).includes("was cut off"));
    return step < 2 ? bash(`echo ${step} >> log; sleep ${step * 2}`) : "Done.";
  });
  const cluster = await newCluster({ agents: { coder: { type: "claude" } } }, model);
  const pooler = pooled ? await startPgBouncer(cluster.databaseUrl) : undefined;
  const flags = pooler ? ["--database-listen-url", pooler.url] : [];
  const [api] = await Promise.all([cluster.add(["--role", "api"]), cluster.add(flags), cluster.add(flags)]);
  const all: Times[] = [];
  for (let round = 0; round < count; round++) {
    const times = { signalled: 0, stepEnded: 0, claimed: 0, modelAsked: 0 };
    const secondStep = deferred<void>();
    onRequest = (step, resumed) => {
      if (step === 1) secondStep.resolve();
      if (resumed) times.modelAsked ||= now();
    };
    const run = await api.submit(await api.thread(), "coder", "work");
    const { ended } = await read(api.url, run, "tools", (event, data) => {
      if (data.includes("on_tool_end") && !times.claimed) times.stepEnded = now();
      if (event === "metadata" && JSON.parse(data).attempt === 2) times.claimed = now();
    });
    await secondStep.promise;
    const owner: Server = await cluster.ownerOf(run);
    // The signal comes at another moment between two heartbeats each time.
    await sleep(300 + (1000 * round) / count);
    times.signalled = now();
    await Promise.all([owner.end(signal), ended]);
    const { status, attempt } = await api.ended(run);
    if (status !== "success" || attempt !== 2) throw new Error(`A run ended as ${status} at attempt ${attempt}.`);
    all.push(times);
    await owner.start();
  }
  await Promise.all([model.close(), cluster.close(), pooler?.crash()]);
  return all;
}

export const takeover: Part = async (newCluster) => {
  const all = await interrupt(newCluster, "SIGKILL", 3);
  const lockless = await interrupt(newCluster, "SIGKILL", 1, true);
  const until = (moment: keyof Times, of = all): number[] => of.map((times) => times[moment] - times.signalled);
  return [
    rounds("SIGKILL to the next attempt", until("claimed"), 2000),
    rounds("SIGKILL to its first model request", until("modelAsked"), 3500),
    rounds("SIGKILL to the next attempt, behind a pooler with no direct connection", until("claimed", lockless)),
  ];
};

export const handOver: Part = async (newCluster) => {
  const all = await interrupt(newCluster, "SIGTERM", 5);
  const until = (moment: keyof Times): number[] => all.map((times) => times[moment] - times.stepEnded);
  return [
    rounds("A drained step's end to the next attempt", until("claimed"), 2000),
    rounds("A drained step's end to its first model request", until("modelAsked")),
  ];
};
