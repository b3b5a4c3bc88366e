import { inspect, isDeepStrictEqual } from "node:util";
import type { Case, Interface } from "./feature.js";
import { watchMemory, watchProcessor } from "./processes.js";
import type { Scene } from "./scene.js";

export interface Cost {
  wallMs: number;
  processorMs: number;
  memoryBytes: number;
}

const MAX_CALLS = 5;
/** After two calls, no more begin once this long has gone by. */
const ENOUGH_MS = 100;

function brief(value: unknown): string {
  const text = inspect(value, { breakLength: Number.POSITIVE_INFINITY, maxStringLength: null });
  return text.length <= 200 ? text : `${text.slice(0, 100)}…${text.slice(-100)} (${text.length} characters)`;
}

async function measureOnce(scene: Scene, job: Case, through: Interface): Promise<Cost> {
  const fresh = (await job.fresh?.()) ?? "";
  // The library works in this process, which has also started the server and the database.
  const here = through === "library" || through === "stock saver";
  const workers = here ? [process.pid] : scene.processIds;
  const risen = watchMemory(workers[0] as number);
  const used = watchProcessor(workers);
  const start = performance.now();
  const answer = await job[through]?.(fresh);
  const wallMs = performance.now() - start;
  const cost = { wallMs, processorMs: used(), memoryBytes: risen() };
  if (isDeepStrictEqual(answer, job.expect)) return cost;
  throw new Error(`It answered ${brief(answer)}, and not ${brief(job.expect)}.`);
}

/** The least time of a few calls, and the most memory. Throws if any of them answers wrongly. */
export async function measure(scene: Scene, job: Case, through: Interface): Promise<Cost> {
  const calls = job.once || through === "command" ? 1 : MAX_CALLS;
  const costs: Cost[] = [];
  const start = performance.now();
  while (costs.length < calls && (costs.length < 2 || performance.now() - start < ENOUGH_MS)) {
    costs.push(await measureOnce(scene, job, through));
  }
  return {
    wallMs: Math.min(...costs.map((cost) => cost.wallMs)),
    processorMs: Math.min(...costs.map((cost) => cost.processorMs)),
    memoryBytes: Math.max(...costs.map((cost) => cost.memoryBytes)),
  };
}
