// What the queues in this folder were made with, and are opened with.
import { GRAPHS, type Server } from "../support/server.js";
import { until } from "../support/until.js";

export const queueConfig = { graphs: { count: `${GRAPHS}:count` }, worker: { concurrency: 1 } };

/** The running run's last step waits for a file of this name in the server's folder. */
export const GATE = "gate";

/** Kills the server with a run in its last step, one behind that, one that waits for a slot, and one that is delayed. */
export async function leaveQueue(server: Server): Promise<void> {
  const submit = (thread: string, name: string, input: object, afterSeconds?: number) =>
    server.client.runs.create(thread, "count", { input, metadata: { name }, durability: "sync", afterSeconds });
  const thread = await server.thread();
  await submit(thread, "running", { steps: 3, gate: GATE });
  await until(async () => (await server.client.threads.getState<{ log?: string[] }>(thread)).values.log?.length === 2);
  await submit(thread, "behind", { steps: 4 });
  await submit(await server.thread(), "queued", { steps: 1 });
  await submit(await server.thread(), "delayed", { steps: 1 }, 3600);
  await server.end("SIGKILL");
}
