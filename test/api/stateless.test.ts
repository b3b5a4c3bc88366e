// What becomes of the thread of a run that was given none.
import { randomUUID } from "node:crypto";
import { beforeAll, expect, test } from "vitest";
import { repositoryWith } from "../support/git.js";
import { GRAPHS, type RunId, Server, say } from "../support/server.js";

let server: Server;

beforeAll(async () => {
  const repository = { url: repositoryWith("echo old > file").url };
  const config = { agents: { shell: { type: "command", repository } }, graphs: { echo: `${GRAPHS}:echo` } };
  server = await Server.on("postgres", config);
  return () => server.end();
});

/** Starts a run in each of the SDK's ways, and gives what the SDK tells its caller once they have ended. */
async function startEach(assistantId: string, given: object = {}): Promise<{ told: Partial<RunId>[]; kept: number }> {
  const { runs, threads } = server.client;
  const metadata = { group: randomUUID() };
  const options = { input: say("echo new > file"), metadata, ...given };
  const told: Partial<RunId>[] = [];
  const onRunCreated = (run: Partial<RunId>) => void told.push(run);
  await runs.wait(null, assistantId, { ...options, onRunCreated });
  for await (const _ of runs.stream(null, assistantId, { ...options, onRunCreated }));
  await server.ended(await runs.create(null, assistantId, { ...options, onRunCreated }));
  for (const run of await runs.createBatch([{ assistantId, ...options }])) await server.ended(run);
  return { told, kept: await threads.count({ metadata }) };
}

test("a coding agent's thread stays, and its caller is told where the patch is", async () => {
  const { assistant_id } = await server.client.assistants.create({ graphId: "shell" });
  const { told, kept } = await startEach(assistant_id);
  expect([told.length, kept]).toEqual([3, 4]);
  for (const run of told) expect(await (await server.workspace(run as RunId, "/patch")).text()).toContain("+new");
});

test("a graph's thread goes, and the caller's word wins for both", async () => {
  expect((await startEach("echo")).kept).toBe(0);
  expect((await startEach("echo", { onCompletion: "keep" })).kept).toBe(4);
  expect((await startEach("shell", { onCompletion: "delete" })).kept).toBe(0);
});
