import { text } from "node:stream/consumers";
import type { Command } from "commander";
import { ConfigurationError } from "../errors.js";
import type { RunError } from "../events/event.js";
import { type ApiClient, patiently } from "../http/client.js";
import { followRun } from "./follow-run.js";
import { LiveOutput } from "./live-output.js";
import { clientFor, urlFlag } from "./options.js";
import { printJson } from "./terminal.js";

interface Flags {
  thread?: string;
  checkpoint?: string;
  branch?: string;
  commit?: string;
  url?: string;
  json?: boolean;
}

interface WireRun {
  run_id: string;
  thread_id: string;
  status: string;
  checkpoint_id: string | null;
  error: RunError | null;
  usage: { input_tokens?: number; output_tokens?: number; cost_usd?: number };
  harness: unknown;
}

type Values = { messages?: { type: string; content: string | { text?: string }[] }[] } | null;

async function readPrompt(given: string | undefined): Promise<string> {
  if (given !== undefined && given !== "-") return given;
  if (process.stdin.isTTY) throw new ConfigurationError("Give a prompt after the agent's name, or on standard input.");
  return text(process.stdin);
}

function replyIn(values: Values): string | null {
  const last = Array.isArray(values?.messages) ? values.messages.at(-1) : undefined;
  if (last?.type !== "ai") return null;
  return typeof last.content === "string" ? last.content : last.content.map((block) => block.text ?? "").join("");
}

function submit(
  client: ApiClient,
  agent: string,
  content: string,
  { thread, checkpoint, branch, commit }: Flags,
): Promise<WireRun> {
  return client.json(`/threads/${encodeURIComponent(thread ?? crypto.randomUUID())}/runs`, {
    json: {
      assistant_id: agent,
      input: { messages: [{ role: "user", content }] },
      if_not_exists: thread === undefined ? "create" : "reject",
      checkpoint_id: checkpoint,
      metadata: (branch ?? commit) === undefined ? {} : { repository: { branch, commit } },
      stream_mode: ["messages-tuple", "tools", "custom"],
    },
  });
}

function closingLines(client: ApiClient, agent: string, run: WireRun): string[] {
  const { status, error, usage, thread_id, run_id, harness } = run;
  const cost = usage.cost_usd ? `, about $${usage.cost_usd.toFixed(4)}` : "";
  const url = client.url === clientFor().url ? "" : ` --url ${client.url}`;
  return [
    ...(status === "success" ? [] : [error ? `${error.error}: ${error.message}` : "The run was cancelled."]),
    "",
    ...(usage.output_tokens
      ? [`Used:     ${usage.input_tokens} input and ${usage.output_tokens} output tokens${cost}`]
      : []),
    `Continue: tidemark run ${agent} --thread ${thread_id}${url} "..."`,
    ...(status === "success" && harness
      ? [`Files:    ${client.url}/threads/${thread_id}/runs/${run_id}/workspace/tree`]
      : []),
  ];
}

export async function run(agent: string, prompt: string | undefined, flags: Flags): Promise<void> {
  const client = clientFor(flags.url);
  const output = new LiveOutput();
  const { thread_id, run_id } = await submit(client, agent, await readPrompt(prompt), flags);
  const path = `/threads/${thread_id}/runs/${run_id}`;
  process.once("SIGINT", () => {
    output.note("Cancelling the run.");
    client.fetch(`${path}/cancel`, { method: "POST" }).catch(() => process.exit(1));
  });
  await followRun(
    client,
    path,
    (frame) => flags.json || output.show(frame),
    () => output.note("Lost the server. The run is safe, and this will go on when the server is back."),
  );

  const get = <T>(address: string): Promise<T> => patiently(() => client.json<T>(address));
  const ended = await get<WireRun>(path);
  const succeeded = ended.status === "success";
  process.exitCode = succeeded ? 0 : 1;
  const values = succeeded && (flags.json || !output.wroteText) ? await get<Values>(`${path}/join`) : null;
  if (flags.json) {
    const { status, checkpoint_id, error, usage, harness } = ended;
    return printJson({
      thread_id,
      run_id,
      status,
      reply: replyIn(values),
      error,
      checkpoint_id,
      usage,
      harness,
      values,
    });
  }
  // A graph that calls no model streams no text.
  const unstreamed = values && (replyIn(values) ?? JSON.stringify(values));
  if (unstreamed) output.write(unstreamed);
  output.endLine();
  for (const line of closingLines(client, agent, ended)) output.note(line);
}

export function runCommand(program: Command): void {
  program
    .command("run")
    .description("send a message to an agent and watch it work")
    .argument("<agent>", "an agent's name or an assistant's id")
    .argument("[prompt]", "the message (default: standard input)")
    .option("--thread <id>", "continue this thread")
    .option("--checkpoint <id>", "rewind the thread to this checkpoint first")
    .option("--branch <name>", "start the thread on this branch of the agent's repository")
    .option("--commit <sha>", "start the thread on this commit of it")
    .addOption(urlFlag())
    .option("--json", "print only the result, as JSON")
    .action(run);
}
