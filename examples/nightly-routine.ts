// A nightly routine has the Product Manager propose a task. A person accepts it, and reviews the coding agent's patch.
// Run it in a built checkout with: npx jiti examples/nightly-routine.ts
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { claude, claudeAgent, createServer, defineConfig } from "tidemark";
import { startScriptedModel } from "tidemark/testing";

const [project, dataDir] = [mkdtempSync(join(tmpdir(), "calculator-")), mkdtempSync(join(tmpdir(), "tidemark-"))];
const git = (args: string[], input?: string): Buffer => execFileSync("git", args, { cwd: project, input });
writeFileSync(join(project, "sum.mjs"), "export const sum = (a, b) => a - b;\n");
git(["init", "--quiet", "--initial-branch=main"]);
git(["add", "."]);
git(["-c", "user.name=Example", "-c", "user.email=example@tidemark.invalid", "commit", "--quiet", "--message=Add sum"]);

// The manager, Claude Code and their tools are real, and the model is scripted. For a real one, use claude().
const product_id = "calculator";
const proposal = { product_id, title: "Make sum add", description: "sum(2, 3) gives -1. It should give 5." };
const scripted = await startScriptedModel([
  { toolCalls: [{ name: "list_tasks", input: { product_id } }] },
  {
    toolCalls: [
      { name: "propose_task", input: proposal },
      { name: "set_status_note", input: { product_id, status_note: "sum is wrong. A task waits for you." } },
    ],
  },
  "I proposed one task.",
  { toolCalls: [{ name: "Bash", input: { command: "sed -i 's/a - b/a + b/' sum.mjs" } }] },
  "sum now adds.",
]);
const model = claude({ baseUrl: scripted.url, apiKey: "scripted" });

const nightly = {
  name: "nightly",
  executor: "product-manager-internal",
  instructions: "Propose what is most worth doing next, and update the status note.",
  cron: "0 2 * * *",
  timezone: "Europe/Berlin",
};
const config = defineConfig({
  agents: { coder: claudeAgent({ model, repository: { url: pathToFileURL(project).href } }) },
  company: {
    model,
    products: [
      { id: product_id, purpose: "Exact sums. Users say that 2 + 3 is -1.", executor: "coder", routines: [nightly] },
    ],
  },
});
// Without a URL, it uses the embedded database and keeps checkpoints in the data folder.
const databaseUrl = process.env.TIDEMARK_DATABASE_URL;
const server = await createServer(config, { databaseUrl, checkpointStore: databaseUrl, dataDir, port: 0, log: "warn" });

async function call<Reply = Record<string, string>>(method: string, path: string, body?: object): Promise<Reply> {
  const response = await fetch(server.url + path, { method, body: JSON.stringify(body) });
  if (!response.ok) throw new Error(await response.text());
  return (await response.json()) as Reply;
}
const first = async (path: string): Promise<Record<string, string>> =>
  (await call<Record<string, string>[]>("GET", path))[0] ?? {};
const waitFor = ({ thread_id, run_id }: Record<string, string>): Promise<unknown> =>
  call("GET", `/threads/${thread_id}/runs/${run_id}/join`);

// Triggering starts the same unattended run that the schedule would at night.
const routine = await first("/company/routines");
console.log(`${routine.name} runs next at ${routine.next_run_date}.`);
await waitFor(await call("POST", `/company/routines/${routine.routine_id}/trigger`));

// In the morning.
const task = await first("/company/tasks");
console.log(`Proposed: ${task.title} (${task.status})`);
console.log(`Status note: ${(await first("/company/products")).status_note}`);
await waitFor(await call("POST", `/company/tasks/${task.task_id}/accept`));

const patch = await (await fetch(`${server.url}/company/tasks/${task.task_id}/patch`)).text();
console.log(patch);
git(["apply"], patch);
console.log(`The task is ${(await call("PATCH", `/company/tasks/${task.task_id}`, { status: "done" })).status}.`);

await Promise.all([server.close(), scripted.close()]);
for (const folder of [project, dataDir]) rmSync(folder, { recursive: true });
