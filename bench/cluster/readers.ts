import { once } from "node:events";
import { get, type IncomingMessage } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { residentBytes } from "../../test/support/processes.js";
import { GRAPHS, type Server } from "../../test/support/server.js";
import { type Figure, formatMs } from "./figures.js";
import type { Part } from "./part.js";
import { now } from "./reader.js";

const READERS = 40;
const MB = 1e6;
const CONFIG = { agents: { shell: { type: "command" } }, graphs: { count: `${GRAPHS}:count` } };
/** Long enough for a replica to make all that it will for a reader, and then to collect its garbage. */
const SETTLE_MS = 20_000;

function memoryOf(server: Server): number {
  return residentBytes(server.process.child.pid);
}

/** A thread whose state has 2 MB at every step. */
async function largeThread(server: Server, steps: number): Promise<{ thread_id: string; run_id: string }> {
  const input = { steps: steps + 1, size: 1, log: ["x".repeat(2 * MB)] };
  const config = { recursion_limit: steps + 10 };
  const run = await server.client.runs.create(await server.thread(), "count", { input, config });
  await server.client.runs.join(run.thread_id, run.run_id);
  return run;
}

/** Each opens its answer, and reads none of it. */
async function stall(url: string, readers: number): Promise<IncomingMessage[]> {
  const responses: IncomingMessage[] = [];
  while (responses.length < readers) {
    const asking = get(url).on("error", () => {});
    const [response] = await once(asking, "response");
    responses.push(response.on("error", () => {}));
  }
  return responses;
}

export const stalledReaders: Part = async (newCluster) => {
  const cluster = await newCluster(CONFIG);
  const writer = await cluster.add();
  const script = "head -c 40000000 /dev/urandom > large.bin";
  const turn = await writer.turn(await writer.thread(), "shell", script);
  const text = await writer.turn(await writer.thread(), "shell", "yes $(printf %0999d 0) | head -n 30000 > numbers");
  const graph = await largeThread(writer, 30);
  const runPath = (run: typeof graph): string => `/threads/${run.thread_id}/runs/${run.run_id}`;
  const figures: Figure[] = [];
  for (const [what, path] of [
    ["a 40 MB file", `${runPath(turn)}/workspace/file?path=large.bin`],
    ["a 40 MB archive", `${runPath(turn)}/workspace/archive`],
    ["a 30 MB patch", `${runPath(text)}/workspace/patch`],
    ["a stream of 2 MB states", `${runPath(graph)}/stream?stream_mode=values&last_event_id=-1`],
    ["a history of 2 MB states", `/threads/${graph.thread_id}/history?limit=30`],
  ] as const) {
    const api = await cluster.add(["--role", "api"]);
    // The baseline is a replica that has served the same to one reader who takes it all.
    await (await api.fetch(path)).body?.pipeTo(new WritableStream());
    const before = memoryOf(api);
    const responses = await stall(api.url + path, READERS);
    await sleep(SETTLE_MS);
    const refused = responses.filter(({ statusCode }) => statusCode !== 200).length;
    const measured = `${Math.round((memoryOf(api) - before) / MB)} MB over ${Math.round(before / MB)} MB; ${refused} refused`;
    figures.push({ what: `Memory for ${READERS} stalled readers of ${what}`, measured });
    for (const response of responses) response.destroy();
    await api.end();
  }
  return figures;
};

async function measure(what: string, api: Server, path: string, json: object): Promise<Figure> {
  const [before, started] = [memoryOf(api), now()];
  let [peak, bytes] = [before, 0];
  const sampling = setInterval(() => (peak = Math.max(peak, memoryOf(api))), 20);
  const response = await api.fetch(path, { json });
  for await (const chunk of response.body ?? []) bytes += chunk.length;
  clearInterval(sampling);
  await api.end();
  const memory = `${Math.round((peak - before) / MB)} MB over ${Math.round(before / MB)} MB at the peak`;
  return {
    what,
    measured: `${response.status}, ${Math.round(bytes / MB)} MB in ${formatMs(now() - started)}; ${memory}`,
  };
}

export const largeLists: Part = async (newCluster) => {
  const cluster = await newCluster(CONFIG);
  const writer = await cluster.add();
  const { thread_id } = await largeThread(writer, 300);
  for (let key = 0; key < 560; key++) await writer.client.store.putItem(["large"], `${key}`, { text: "x".repeat(MB) });
  const replica = (): Promise<Server> => cluster.add(["--role", "api"]);
  return [
    await measure("A history of 300 steps with a 2 MB state", await replica(), `/threads/${thread_id}/history`, {
      limit: 300,
    }),
    await measure("A store page of 560 items of 1 MB", await replica(), "/store/items/search", { limit: 560 }),
  ];
};
