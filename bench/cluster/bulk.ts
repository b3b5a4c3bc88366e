import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import pLimit from "p-limit";
import { DATABASES, Server } from "../../test/support/server.js";
import { type Figure, formatMs, percentile } from "./figures.js";
import type { Part } from "./part.js";

/** `BENCH_SCALE=0.01` shows quickly that the part works. */
const SCALE = Number(process.env.BENCH_SCALE ?? 1);
const [RUNS, CRONS] = [3000 * SCALE, 1500 * SCALE];
const GRAPH = `${fileURLToPath(new URL("./graphs.ts", import.meta.url))}:increment`;
const RUN = { assistant_id: "increment", input: { count: 0 } };
const PATIENCE_MS = 300_000;

async function post<Answer>(server: Server, path: string, json: object): Promise<Answer> {
  const response = await server.fetch(path, { json });
  const text = await response.text();
  if (!response.ok) throw new Error(`POST ${path} failed: ${text}`);
  return JSON.parse(text || "null");
}

function repeat<T>(times: number, act: () => Promise<T>): Promise<T[]> {
  const limit = pLimit(8);
  return Promise.all(Array.from({ length: times }, () => limit(act)));
}

/** How long each read of a thread takes, 20 ms after the one before, until `work` has ended. */
async function waitsDuring(server: Server, threadId: string, work: Promise<unknown>): Promise<number[]> {
  const waits: number[] = [];
  const ended = work.then(() => true);
  do {
    const started = performance.now();
    await server.client.threads.get(threadId);
    waits.push(performance.now() - started);
  } while (!(await Promise.race([ended, sleep(20, false)])));
  return waits;
}

async function measure(server: Server, what: string, work: () => Promise<unknown>): Promise<Figure> {
  const threadId = await server.thread();
  const atRest = await waitsDuring(server, threadId, sleep(500));
  const started = performance.now();
  const waits = await waitsDuring(server, threadId, work());
  const measured =
    `longest ${formatMs(Math.max(...waits))}, median ${formatMs(percentile(waits, 0.5))}, ` +
    `in ${formatMs(performance.now() - started)}. At rest: longest ${formatMs(Math.max(...atRest))}`;
  return { what: `A small request while ${what}`, measured };
}

async function cancelling(server: Server, where: string): Promise<Figure> {
  await repeat(RUNS, () => post(server, "/runs", { ...RUN, after_seconds: 3600, on_completion: "keep" }));
  const figure = await measure(server, `${RUNS} runs are cancelled, ${where}`, () =>
    post(server, "/runs/cancel", { status: "pending" }),
  );
  if ((await post(server, "/threads/count", { status: "busy" })) !== 0) throw new Error("Runs were left.");
  return figure;
}

/** The crons fall due in one second, and the work is over when all their runs have ended. */
async function ticking(server: Server, where: string): Promise<Figure> {
  const due = new Date(Math.ceil((Date.now() + 2000 + CRONS * 10) / 1000) * 1000);
  const schedule = `${due.getUTCSeconds()} ${due.getUTCMinutes()} * * * *`;
  const metadata = { bench: "tick" };
  await repeat(CRONS, () => post(server, "/runs/crons", { ...RUN, schedule, metadata, on_run_completed: "keep" }));
  const spare = due.getTime() - Date.now() - 600;
  if (spare < 0) throw new Error("The crons fell due before all had been made. Run this on a quieter machine.");
  await sleep(spare);
  return measure(server, `${CRONS} crons fall due and run, ${where}`, async () => {
    while ((await post<number>(server, "/threads/count", { metadata, status: "idle" })) < CRONS) {
      if (Date.now() - due.getTime() > PATIENCE_MS) throw new Error("The crons' runs did not all end.");
      await sleep(250);
    }
  });
}

/** Whether work whose size a caller decides holds up the other callers. */
export const bulk: Part = async (newCluster) => {
  const config = { graphs: { increment: GRAPH } };
  const figures: Figure[] = [];
  for (const database of DATABASES) {
    const embedded = database === "embedded";
    const server = await (embedded ? Server.start(config) : (await newCluster(config)).add());
    const where = embedded ? "on the embedded database" : "on PostgreSQL";
    figures.push(await cancelling(server, where), await ticking(server, where));
    await server.end();
  }
  return figures;
};
