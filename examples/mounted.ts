// Mounts Tidemark under /agents in an application's own server. Run it with: npx jiti examples/mounted.ts
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Client } from "@langchain/langgraph-sdk";
import { commandAgent, createHandler } from "tidemark";

const apiKey = randomUUID();
const dataDir = await mkdtemp(join(tmpdir(), "tidemark-example-"));
// Without it, everything is kept in the data folder.
const databaseUrl = process.env.TIDEMARK_DATABASE_URL;
const tidemark = await createHandler(
  { agents: { shell: commandAgent() } },
  { basePath: "/agents", apiKey, dataDir, databaseUrl, checkpointStore: databaseUrl, log: "warn" },
);

const application = createServer((request, response) =>
  tidemark.handle(request, response, () => response.end("the application's own page")),
);
application.on("upgrade", (request, socket, head) => tidemark.upgrade(request, socket, head) || socket.destroy());
await once(application.listen(0, "127.0.0.1"), "listening");
const url = `http://127.0.0.1:${(application.address() as AddressInfo).port}`;

console.log(await (await fetch(url)).text());
const client = new Client({ apiUrl: `${url}/agents`, apiKey });
const { thread_id } = await client.threads.create();
const input = { messages: [{ role: "user", content: "printf 'an agent under /agents'" }] };
const values = (await client.runs.wait(thread_id, "shell", { input })) as { messages: { content: string }[] };
console.log(values.messages.at(-1)?.content);

await tidemark.close();
application.close();
await rm(dataDir, { recursive: true });
