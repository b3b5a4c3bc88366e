import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import pLimit from "p-limit";
import { temporaryFolder } from "../../test/support/folders.js";
import { residentBytes } from "../../test/support/processes.js";
import { until } from "../../test/support/until.js";
import { type Figure, latencies } from "./figures.js";
import type { NewCluster, Part } from "./part.js";
import { now, read } from "./reader.js";

interface Load {
  runs: number;
  readersEach: number;
  events: number;
  everyMs: number;
}

/** One replica writes the events and another streams them. Returns each one's delay, from the graph to the client. */
async function deliver(newCluster: NewCluster, load: Load): Promise<{ delays: number[]; addedBytes: number }> {
  const { runs, readersEach, events, everyMs } = load;
  const graph = `${fileURLToPath(new URL("./graphs.ts", import.meta.url))}:ticks`;
  const cluster = await newCluster({ graphs: { ticks: graph }, worker: { concurrency: runs } });
  const [api] = await Promise.all([cluster.add(["--role", "api"]), cluster.add(["--role", "worker"])]);
  const before = residentBytes(api.process.child.pid);
  const gate = join(temporaryFolder(), "gate");
  const delays: number[] = [];
  const endings: Promise<unknown>[] = [];
  let started = 0;
  const onFrame = (event: string | undefined, data: string): void => {
    if (event === "custom") delays.push(now() - Number(data));
    if (event === "values") started++;
  };
  const open = async (): Promise<void> => {
    const run = await api.client.runs.create(await api.thread(), "ticks", { input: { events, everyMs, gate } });
    for (let count = 0; count < readersEach; count++) {
      endings.push((await read(api.url, run, "custom&stream_mode=values", onFrame)).ended);
    }
  };
  const limit = pLimit(16);
  await Promise.all(Array.from({ length: runs }, () => limit(open)));
  await until(() => started >= runs * readersEach);
  writeFileSync(gate, "");
  await until(() => delays.length >= runs * readersEach * events);
  const addedBytes = residentBytes(api.process.child.pid) - before;
  rmSync(gate);
  await Promise.all(endings);
  await cluster.close();
  return { delays, addedBytes };
}

export const delivery: Part = async (newCluster) => {
  const { delays } = await deliver(newCluster, { runs: 4, readersEach: 1, events: 500, everyMs: 20 });
  return [latencies("Event delivery across replicas: 4 runs, 50 events a second each", delays, 50)];
};

export const streams: Part = async (newCluster) => {
  const figures: Figure[] = [];
  for (const [what, load] of [
    ["on one run, with 5 events a second", { runs: 1, readersEach: 1000, events: 50, everyMs: 200 }],
    ["on 1,000 runs, with 200 events a second in all", { runs: 1000, readersEach: 1, events: 3, everyMs: 5000 }],
  ] as const) {
    const { delays, addedBytes } = await deliver(newCluster, load);
    const figure = latencies(`1,000 open streams ${what}`, delays);
    figures.push({ ...figure, measured: `${figure.measured}; ${Math.round(addedBytes / 1e6)} MB more memory` });
  }
  return figures;
};
