// An agent fixes a failing test. Its server and its sandbox are then removed, and another server hands out the patch.
// Run it in a built checkout with: npx jiti examples/fix-a-test.ts
// With TIDEMARK_DATABASE_URL set to an empty PostgreSQL database, the two servers are replicas that share only that.
import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { Client } from "@langchain/langgraph-sdk";
import { claude, claudeAgent, createServer, defineConfig, type ServerOptions } from "tidemark";
import { startScriptedModel } from "tidemark/testing";

const scratch = mkdtempSync(join(tmpdir(), "tidemark-example-"));
const project = join(scratch, "project");
const git = (args: string[], input?: string): Buffer => execFileSync("git", args, { cwd: project, input });
const testResult = (): string =>
  spawnSync(process.execPath, ["sum.test.mjs"], { cwd: project }).status === 0 ? "passes" : "fails";

mkdirSync(project);
writeFileSync(join(project, "sum.mjs"), "export const sum = (a, b) => a - b;\n");
writeFileSync(
  join(project, "sum.test.mjs"),
  'import assert from "node:assert";\nimport { sum } from "./sum.mjs";\nassert.equal(sum(2, 3), 5);\n',
);
git(["init", "--quiet", "--initial-branch=main"]);
git(["add", "."]);
git(["-c", "user.name=Example", "-c", "user.email=example@tidemark.invalid", "commit", "--quiet", "--message=Add sum"]);
console.log(`The test ${testResult()}.`);

// Claude Code and its tools are real, and the model is scripted. For a real one, use claude() and ANTHROPIC_API_KEY.
const model = await startScriptedModel([
  { toolCalls: [{ name: "Bash", input: { command: "node sum.test.mjs" } }] },
  { toolCalls: [{ name: "Bash", input: { command: "sed -i 's/a - b/a + b/' sum.mjs && node sum.test.mjs" } }] },
  "sum subtracted where it should add.",
]);
const coder = claudeAgent({
  model: claude({ baseUrl: model.url, apiKey: "scripted" }),
  repository: { url: pathToFileURL(project).href },
});
const config = defineConfig({ agents: { coder } });
const databaseUrl = process.env.TIDEMARK_DATABASE_URL;
const dataDir = join(scratch, "first");
const options: ServerOptions = { databaseUrl, checkpointStore: databaseUrl, dataDir, port: 0, log: "warn" };

const first = await createServer(config, options);
const client = new Client({ apiUrl: first.url, apiKey: null });
const { thread_id } = await client.threads.create();
const input = { messages: [{ role: "user", content: "Make sum.test.mjs pass." }] };
const { run_id } = await client.runs.create(thread_id, "coder", { input });
await client.runs.join(thread_id, run_id);
await Promise.all([first.close(), model.close()]);
rmSync(join(dataDir, "work"), { recursive: true });

const second = await createServer(
  config,
  databaseUrl ? { ...options, dataDir: join(scratch, "second"), role: "api" } : options,
);
const patch = await (await fetch(`${second.url}/threads/${thread_id}/runs/${run_id}/workspace/patch`)).text();
await second.close();

console.log(patch);
git(["apply"], patch);
console.log(`The test ${testResult()}.`);
rmSync(scratch, { recursive: true });
