// Tidemark as a library: a server in this process, a run's files with no server, and snapshots of any folder.
// Run it in a built checkout with: npx jiti examples/library.ts
import { mkdir, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Client } from "@langchain/langgraph-sdk";
import { commandAgent, createServer, FileCheckpointStore, openRunCheckpoint, Workspace } from "tidemark";

const scratch = await mkdtemp(join(tmpdir(), "tidemark-example-"));

// A server inside this process runs one turn, and stops.
const dataDir = join(scratch, "data");
const server = await createServer({ agents: { shell: commandAgent() } }, { dataDir, port: 0, log: "warn" });
const client = new Client({ apiUrl: server.url, apiKey: null });
const { thread_id: threadId } = await client.threads.create();
const input = { messages: [{ role: "user", content: "echo made in a sandbox > result.txt" }] };
const { run_id: runId } = await client.runs.create(threadId, "shell", { input });
await client.runs.join(threadId, runId);
await server.close();

// The turn's files need neither the sandbox nor the server.
const checkpoint = await openRunCheckpoint({ dataDir, threadId, runId });
const result = await checkpoint.readFile("result.txt", "utf8");
await checkpoint.close();

// The snapshot engine also works alone, on any folder.
const store = new FileCheckpointStore({ directory: join(scratch, "store") });
const [folder, elsewhere] = [join(scratch, "folder"), join(scratch, "elsewhere")];
await mkdir(folder);
await writeFile(join(folder, "result.txt"), result);
const workspace = new Workspace(folder, { store });
await new Workspace(elsewhere, { store }).restore(await workspace.capture());
await workspace.close();

process.stdout.write(await readFile(join(elsewhere, "result.txt")));
await rm(scratch, { recursive: true });
