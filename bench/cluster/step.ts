import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { startScriptedModel } from "../../src/testing/index.js";
import { bash } from "../../test/support/server.js";
import { installReference, WORK } from "../reference.mjs";
import { type Figure, formatMs, percentile } from "./figures.js";
import type { Part } from "./part.js";
import { now } from "./reader.js";

const MODEL_MS = 1000;
const STEPS = 5;
const ROUNDS = 2;
const TARGET = 1.02;
const EDIT = "date | tee -a package.json node_modules/express/lib/response.js node_modules/lodash/debounce.js";

/** A step is timed from one request's arrival at the model to the next one's. */
export const step: Part = async (newCluster) => {
  installReference("reference");
  const reference = join(WORK, "reference");
  let arrivals: number[] = [];
  const model = await startScriptedModel(async ({ prompt, toolResults }) => {
    if (prompt === "set up") return "Ready.";
    if (toolResults.some((result) => result.isError)) return "The tool failed.";
    // No step comes before a turn's first request.
    if (toolResults.length > 0) arrivals.push(now());
    await sleep(MODEL_MS);
    return toolResults.length <= STEPS ? bash(EDIT) : "Done.";
  });
  const sandbox = { toolchains: [reference], setup: `cp -R '${reference}/.' .` };
  const server = await (await newCluster({ agents: { coder: { type: "claude", sandbox } } }, model)).add();
  const thread = await server.thread();
  await server.turn(thread, "coder", "set up");

  const times = { exit: [] as number[], async: [] as number[], sync: [] as number[] };
  for (let round = 0; round < ROUNDS; round++) {
    for (const [durability, steps] of Object.entries(times)) {
      arrivals = [];
      const { reply } = await server.turn(thread, "coder", "work", { durability });
      if (reply !== "Done.") throw new Error(`A turn ended with ${JSON.stringify(reply)}.`);
      steps.push(...arrivals.slice(1).map((arrival, index) => arrival - (arrivals[index] as number)));
    }
  }
  await model.close();

  const mean = (values: number[]): number => values.reduce((sum, value) => sum + value) / values.length;
  return (["async", "sync"] as const).map((durability): Figure => {
    const [ours, bare] = [percentile(times[durability], 0.5), percentile(times.exit, 0.5)];
    const more = formatMs(mean(times[durability]) - mean(times.exit));
    return {
      what: `A step on the reference workspace with a model that takes 1 s to begin, \`${durability}\` against \`exit\``,
      measured: `${(ours / bare).toFixed(2)} x (${ours.toFixed(0)} ms against ${bare.toFixed(0)} ms; ${more} more on average)`,
      target: { text: `${TARGET} x`, met: ours / bare <= TARGET },
    };
  });
};
