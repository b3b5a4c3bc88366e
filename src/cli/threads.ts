import type { Command } from "commander";
import { createOnce } from "../client/patience.js";
import type { Thread, ThreadStatus } from "../client/wire/threads.js";
import type { Message } from "../client/wire/values.js";
import { noteIfFull } from "./lists.js";
import { type ClientFlags, clientCommand, clientFor, wholeNumber } from "./options.js";
import { PipedInput, withInputFlags } from "./piped-input.js";
import { run } from "./run.js";
import { printable, printJson, printTable } from "./terminal.js";

const SHOWN_CHARACTERS = 400;

async function list({
  url,
  json,
  limit,
  status,
  agent,
}: ClientFlags & { limit: number; status?: ThreadStatus; agent?: string }): Promise<void> {
  const threads = await clientFor(url).threads.search({
    limit,
    status,
    metadata: { graph_id: agent },
    sort_by: "updated_at",
    select: ["thread_id", "status", "metadata", "created_at", "updated_at"],
  });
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

function messageLines({ type, content, tool_calls = [] }: Message): string {
  const text = Array.isArray(content)
    ? content.map((block) => block.text ?? `[${block.type}]`).join(" ")
    : String(content);
  const all = [text.trim(), ...tool_calls.map(({ name, args }) => `> ${name} ${JSON.stringify(args)}`)]
    .filter(Boolean)
    .join("\n");
  const shown = all.length > SHOWN_CHARACTERS ? `${all.slice(0, SHOWN_CHARACTERS)}…` : all;
  return `${`${type}:`.padEnd(7)}${shown.replaceAll("\n", "\n       ")}`;
}

function conversationLines({ values }: Thread): string[] {
  const { messages, unfinished_turns, notices } = values ?? {};
  if (!Array.isArray(messages)) return [JSON.stringify(values, null, 2)];
  const endings = ({ id }: Message): string[] =>
    (Array.isArray(unfinished_turns) ? unfinished_turns : [])
      .filter(({ after_message_id }) => after_message_id === id)
      .map(({ error }) => (error ? `-- Failed. ${error.error}: ${error.message}` : "-- Stopped."));
  return [
    ...messages.flatMap((message) => [messageLines(message), ...endings(message)]),
    ...(Array.isArray(notices) ? notices : []).map((notice) => `Note: ${notice}`),
  ];
}

async function show(id: string, { url, json }: ClientFlags): Promise<void> {
  const thread = await clientFor(url).threads.get(id);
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
  const thread = await createOnce(clientFor(url), ({ threads }) => threads.fork(id, checkpoint_id));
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
    const { assistant_id = "" } = (await client.threads.get(id)).metadata;
    return run(assistant_id, prompt, { ...flags, thread: id, checkpoint });
  }
  new PipedInput(flags.stdin, console.error).decline("A rewind with no prompt and no --stdin");
  const thread = await client.threads.rewind(id, checkpoint);
  if (flags.json) printJson(thread);
  else console.log(`The thread's next run starts from checkpoint ${checkpoint}.`);
}

async function remove(id: string, { url, json }: ClientFlags): Promise<void> {
  await clientFor(url).threads.delete(id);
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
