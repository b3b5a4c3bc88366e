import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import pLimit from "p-limit";
import { formatMs } from "./figures.js";
import type { Part } from "./part.js";
import { now } from "./reader.js";

const RUNS = 10_000;
const PATIENCE_MS = 900_000;

function rate(ms: number): string {
  return `${formatMs(ms)}, ${Math.round((RUNS * 1000) / ms)} a second`;
}

/** Queues runs of a one-node graph, each on a new thread, and then starts two workers. */
export const backlog: Part = async (newCluster) => {
  const graph = `${fileURLToPath(new URL("./graphs.ts", import.meta.url))}:increment`;
  const cluster = await newCluster({ graphs: { increment: graph } });
  const api = await cluster.add(["--role", "api"]);
  const json = { assistant_id: "increment", input: { count: 0 }, if_not_exists: "create" };
  const started = now();
  const submit = async (): Promise<void> => {
    const response = await api.fetch(`/threads/${randomUUID()}/runs`, { json });
    const text = await response.text();
    if (!response.ok) throw new Error(`A submission failed: ${text}`);
  };
  const limit = pLimit(16);
  await Promise.all(Array.from({ length: RUNS }, () => limit(submit)));
  const accepted = now();

  await Promise.all([cluster.add(["--role", "worker"]), cluster.add(["--role", "worker"])]);
  while ((await cluster.sql("SELECT FROM tidemark.runs WHERE status IN ('pending', 'running') LIMIT 1")).length > 0) {
    if (now() - accepted > PATIENCE_MS) throw new Error("The backlog was not worked off.");
    await sleep(1000);
  }
  const [done] = await cluster.sql<{ once: number; ms: number }>(
    `SELECT count(*) FILTER (WHERE status = 'success' AND attempt = 1)::int AS once,
       extract(epoch FROM max(ended_at) - min(started_at))::float * 1000 AS ms FROM tidemark.runs`,
  );
  if (done?.once !== RUNS) throw new Error(`Only ${done?.once} runs succeeded at their first attempt.`);
  return [
    { what: "Accepting 10,000 runs, 16 requests at a time", measured: rate(accepted - started) },
    { what: "Working off those runs on two workers", measured: rate(done.ms) },
  ];
};
