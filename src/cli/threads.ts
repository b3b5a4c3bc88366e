import type { Command } from "commander";
import type { PinnedCommit, UnfinishedTurn } from "../client/wire/values.js";
import { noteIfFull } from "./lists.js";
import { type ClientFlags, clientCommand, clientFor, threadPath, wholeNumber } from "./options.js";
import { PipedInput, withInputFlags } from "./piped-input.js";
import { run } from "./run.js";
import { printable, printJson, printTable } from "./terminal.js";

interface WireMessage {
  id?: string;
  type: string;
  content: string | { text?: string; type: string }[];
  tool_calls?: { name: string; args: unknown }[];
}

interface WireThread {
  thread_id: string;
  status: string;
  updated_at: string;
  metadata: { graph_id?: string; assistant_id?: string };
  values: {
    messages?: WireMessage[];
    repository?: PinnedCommit;
    unfinished_turns?: UnfinishedTurn[];
    notices?: string[];
  } | null;
}

const SHOWN_CHARACTERS = 400;

async function list({
  url,
  json,
  limit,
  status,
  agent,
}: ClientFlags & { limit: number; status?: string; agent?: string }): Promise<void> {
  const select = ["thread_id", "status", "metadata", "created_at", "updated_at"];
  const query = { limit, status, metadata: { graph_id: agent }, sort_by: "updated_at", select };
  const threads = await clientFor(url).json<WireThread[]>("/threads/search", { json: query });
  noteIfFull(threads, limit);
  if (json) return printJson(threads);
  const rows = threads.map((thread) => [
    thread.thread_id,
    String(thread.metadata.graph_id ?? ""),
    thread.status,
    thread.updated_at,
  ]);
  printTable(["THREAD", "AGENT", "STATUS", "UPDATED"], rows);
}

function messageLines({ type, content, tool_calls = [] }: WireMessage): string {
  const text = Array.isArray(content)
    ? content.map((block) => block.text ?? `[${block.type}]`).join(" ")
    : String(content);
  const all = [text.trim(), ...tool_calls.map(({ name, args }) => `> ${name} ${JSON.stringify(args)}`)]
    .filter(Boolean)
    .join("\n");
  const shown = all.length > SHOWN_CHARACTERS ? `${all.slice(0, SHOWN_CHARACTERS)}…` : all;
  return `${`${type}:`.padEnd(7)}${shown.replaceAll("\n", "\n       ")}`;
}

function conversationLines({ values }: WireThread): string[] {
  const { messages, unfinished_turns, notices } = values ?? {};
  if (!Array.isArray(messages)) return [JSON.stringify(values, null, 2)];
  const endings = ({ id }: WireMessage): string[] =>
    (Array.isArray(unfinished_turns) ? unfinished_turns : [])
      .filter(({ after_message_id }) => after_message_id === id)
      .map(({ error }) => (error ? `-- Failed. ${error.error}: ${error.message}` : "-- Stopped."));
  return [
    ...messages.flatMap((message) => [messageLines(message), ...endings(message)]),
    ...(Array.isArray(notices) ? notices : []).map((notice) => `Note: ${notice}`),
  ];
}

async function show(id: string, { url, json }: ClientFlags): Promise<void> {
  const thread = await clientFor(url).json<WireThread>(threadPath(id));
  if (json) return printJson(thread);
  const { repository } = thread.values ?? {};
  const lines = [
    `Thread:     ${thread.thread_id}`,
    `Agent:      ${thread.metadata.graph_id ?? "none yet"}`,
    `Status:     ${thread.status}, since ${thread.updated_at}`,
    ...(repository
      ? [`Repository: ${repository.url} at ${repository.commit}${repository.branch ? ` (${repository.branch})` : ""}`]
      : []),
    "",
    ...conversationLines(thread),
  ];
  console.log(printable(lines.join("\n")));
}

async function fork(id: string, checkpoint_id: string | undefined, { url, json }: ClientFlags): Promise<void> {
  const thread = await clientFor(url).create<WireThread>(`${threadPath(id)}/copy`, { checkpoint_id });
  if (json) printJson(thread);
  else console.log(thread.thread_id);
}

async function rewind(
  id: string,
  checkpoint: string,
  prompt: string | undefined,
  flags: ClientFlags & { stdin?: boolean },
): Promise<void> {
  const client = clientFor(flags.url);
  if (prompt !== undefined || flags.stdin) {
    const { assistant_id = "" } = (await client.json<WireThread>(threadPath(id))).metadata;
    return run(assistant_id, prompt, { ...flags, thread: id, checkpoint });
  }
  new PipedInput(flags.stdin, console.error).decline("A rewind with no prompt and no --stdin");
  const thread = await client.json(`${threadPath(id)}/rewind`, { json: { checkpoint_id: checkpoint } });
  if (flags.json) printJson(thread);
  else console.log(`The thread's next run starts from checkpoint ${checkpoint}.`);
}

async function remove(id: string, { url, json }: ClientFlags): Promise<void> {
  await clientFor(url).fetch(threadPath(id), { method: "DELETE" });
  if (json) printJson({ thread_id: id, deleted: true });
  else console.log(`Deleted thread ${id}.`);
}

export function threadsCommand(program: Command): void {
  const threads = program.command("threads").description("list, fork, rewind and delete threads");
  clientCommand(threads, "ls", "list threads, the most recently used first")
    .option("--agent <name>", "only this agent's")
    .option("--status <status>", "only those that are idle, busy, interrupted or in error")
    .option("--limit <count>", "how many", wholeNumber(1, 1000), 20)
    .action(list);
  clientCommand(threads, "show <thread>", "show a thread and its messages").action(show);
  clientCommand(
    threads,
    "fork <thread> [checkpoint]",
    "start a new thread from a checkpoint, by default the latest",
  ).action(fork);
  withInputFlags(
    clientCommand(
      threads,
      "rewind <thread> <checkpoint> [prompt]",
      "go back to a checkpoint, and run the prompt from there if given",
    ),
  ).action(rewind);
  clientCommand(threads, "rm <thread>", "delete a thread, and free what only it used").action(remove);
}
