// Start the server in this folder with `npx tidemark serve`, and in another terminal run `npx jiti client.ts`.
import { Client } from "@langchain/langgraph-sdk";

const client = new Client({ apiUrl: process.env.TIDEMARK_URL ?? "http://127.0.0.1:7420" });
const { thread_id } = await client.threads.create();

await client.runs.wait(thread_id, "refunds", { input: { amount: 250 } });
const { tasks } = await client.threads.getState(thread_id);
console.log("Asked:", tasks[0]?.interrupts[0]?.value);

// The question is in the database now. The server could be restarted here, or another replica could take the answer.
const values = await client.runs.wait(thread_id, "refunds", { command: { resume: "yes" } });
console.log("Outcome:", (values as { outcome: string }).outcome);
