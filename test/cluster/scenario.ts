// What most cluster tests start from: a cluster, a model, and a turn that waits until the test lets it go on.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import type { TestContext } from "vitest";
import { deferred } from "../../src/platform/lifecycle/latch.js";
import { type Script, type ScriptedRequest, startScriptedModel } from "../../src/testing/index.js";
import { temporaryFolder } from "../support/folders.js";
import { bash, type Server } from "../support/server.js";
import { until } from "../support/until.js";
import { Cluster, type ClusterOptions } from "./cluster.js";

export const AGENTS = { agents: { coder: { type: "claude" }, shell: { type: "command" } } };

export function graphs(...names: string[]) {
  const file = fileURLToPath(new URL("./graphs.ts", import.meta.url));
  return { graphs: Object.fromEntries(names.map((name) => [name, `${file}:${name}`])) };
}

/** A cluster with no replicas yet, which ends with the test. */
export async function clusterFor(
  { onTestFinished, onTestFailed }: TestContext,
  config: object,
  { script = [], watch, ...options }: ClusterOptions & { script?: Script; watch?: (cluster: Cluster) => void } = {},
) {
  const model = await startScriptedModel(script);
  const cluster = await Cluster.create(config, { ...options, model });
  watch?.(cluster);
  onTestFailed(() => console.error(cluster.replicas.map(({ process }) => process.output.stderr).join("\n")));
  onTestFinished(async () => void (await Promise.all([cluster.close(), model.close()])));
  return { cluster, model };
}

export function wasTold({ body }: ScriptedRequest) {
  return JSON.stringify(body.messages).includes("was cut off");
}

export const THREE_STEPS = "0\n1\n2\n";

/**
 * A turn of three steps that each add a line to `log`. The model holds back the second until `release`. `held` resolves
 * once it does so and, if the run `storesSteps`, the first is committed.
 */
export function heldTurn({ storesSteps = true } = {}) {
  const [asked, released] = [deferred<void>(), deferred<void>()];
  const script: Script = async ({ toolResults: { length: step } }) => {
    if (step === 1) {
      asked.resolve();
      await released.promise;
    }
    return step < 3 ? bash(`echo ${step} >> log`) : "Done.";
  };
  const watched = deferred<Cluster>();
  const held = Promise.all([watched.promise, asked.promise]).then(async ([cluster]) => {
    if (storesSteps)
      await until(async () => (await cluster.sql("SELECT FROM tidemark.checkpoints WHERE kind = 'step'"))[0]);
  });
  return { script, watch: watched.resolve, held, release: () => released.resolve() };
}

/** Starts the `count` graph, and returns once it waits in its last step. */
export async function heldGraph(replica: Server, steps: number) {
  const folder = temporaryFolder();
  const [trace, gate] = [join(folder, "trace"), join(folder, "gate")];
  writeFileSync(trace, "");
  const options = { input: { steps, trace, gate }, durability: "sync" as const };
  const run = await replica.client.runs.create(await replica.thread(), "count", options);
  const taken = () => readFileSync(trace, "utf8").split("\n").slice(0, -1).map(Number);
  await until(() => taken().length === steps);
  return { run, taken, release: () => writeFileSync(gate, "") };
}

/** Starts a run on a new thread, in which each step is stored before the next begins. */
export async function begin(replica: Server, agent: string, prompt = "work") {
  return replica.submit(await replica.thread(), agent, prompt, { durability: "sync" });
}

export function logged(replica: Server, text: string) {
  return until(() => replica.process.output.stderr.includes(text));
}

export function bucketUrl({ bucket, endpoint }: { bucket: string; endpoint: string }) {
  return `s3://${bucket}/checkpoints?${new URLSearchParams({ endpoint, region: "us-east-1", forcePathStyle: "true" })}`;
}
