import { setTimeout as sleep } from "node:timers/promises";
import { type Command, Option } from "commander";
import { type ApiClient, patiently } from "../client/client.js";
import { followRun } from "../client/follow-run.js";
import type { RunError } from "../client/wire/fields.js";
import { CANCELLED, ROLLED_BACK } from "../engine/runs/cancelled.js";
import { TidemarkError } from "../platform/errors.js";
import { askApproval, isApproval } from "./ask-approval.js";
import { LiveOutput } from "./live-output.js";
import { commandFor, howToAnswer } from "./next-steps.js";
import { clientFor, urlFlag } from "./options.js";
import { PipedInput, withInputFlags } from "./piped-input.js";
import { answerRequest, canAsk, firstRequest, type Interrupt, type RunFlags } from "./run-request.js";
import { printJson } from "./terminal.js";

const HELD_POLL_MS = 1000;

interface WireRun {
  run_id: string;
  thread_id: string;
  status: string;
  checkpoint_id: string | null;
  error: RunError | null;
  usage: { input_tokens?: number; output_tokens?: number; cost_usd?: number; unpriced_tokens?: number };
  harness: unknown;
}

type Values = {
  messages?: { type: string; content: string | { text?: string }[] }[];
  __interrupt__?: Interrupt[];
} | null;

function replyIn(values: Values): string | null {
  const last = Array.isArray(values?.messages) ? values.messages.at(-1) : undefined;
  if (last?.type !== "ai") return null;
  return typeof last.content === "string" ? last.content : last.content.map((block) => block.text ?? "").join("");
}

function closingLines(client: ApiClient, agent: string, run: WireRun, interrupt: Interrupt | undefined): string[] {
  const { status, error, usage, thread_id, run_id, harness, checkpoint_id } = run;
  const partial = status === "success" ? "" : "?partial=true";
  const cost = usage.cost_usd === undefined ? ", at an unknown cost" : `, about $${usage.cost_usd.toFixed(4)}`;
  const command = commandFor(client, agent, thread_id);
  return [
    ...(error ? [`${error.error}: ${error.message}`] : []),
    "",
    ...(usage.output_tokens
      ? [`Used:     ${usage.input_tokens} input and ${usage.output_tokens} output tokens${cost}`]
      : []),
    ...(interrupt ? howToAnswer(command, interrupt) : [`Continue: ${command} "..."`]),
    ...(harness && checkpoint_id && !interrupt
      ? [`Files:    ${client.url}/threads/${thread_id}/runs/${run_id}/workspace/tree${partial}`]
      : []),
  ];
}

/** A run that is queued behind a question would otherwise wait with no word. */
async function tellIfHeld(
  client: ApiClient,
  threadId: string,
  runPath: string,
  output: LiveOutput,
  signal: AbortSignal,
): Promise<void> {
  for (;;) {
    await sleep(HELD_POLL_MS, undefined, { signal });
    const [thread] = await client.json<{ status: string }[]>("/threads/search", {
      json: { ids: [threadId], select: ["status"] },
    });
    if ((await client.json<WireRun>(runPath)).status !== "pending") return;
    if (thread?.status !== "busy") return output.note("The thread waits for an answer. This message runs after that.");
  }
}

/** Shows a run until it ends. Ctrl-C cancels it. */
async function watch(
  client: ApiClient,
  started: WireRun,
  output: LiveOutput,
  quiet: boolean,
): Promise<{ ended: WireRun; values: Values }> {
  const { thread_id, run_id } = started;
  const path = `/threads/${thread_id}/runs/${run_id}`;
  const cancel = (): void => {
    output.note("Cancelling the run.");
    client.fetch(`${path}/cancel`, { method: "POST" }).catch(() => process.exit(1));
  };
  process.once("SIGINT", cancel);
  const watching = new AbortController();
  tellIfHeld(client, thread_id, path, output, watching.signal).catch(() => {});
  await followRun(
    client,
    path,
    (frame) => quiet || output.show(frame),
    () => output.note("Lost the server. The run is safe, and this will go on when the server is back."),
  ).finally(() => watching.abort());
  process.off("SIGINT", cancel);
  const get = <T>(address: string): Promise<T> => patiently(() => client.json<T>(address));
  const ended = await get<WireRun>(path).then(
    (run) => (run.status === "interrupted" ? { ...run, error: CANCELLED } : run),
    (error): WireRun => {
      if (!(error instanceof TidemarkError && error.name === "RunNotFound")) throw error;
      return { ...started, status: "interrupted", checkpoint_id: null, error: ROLLED_BACK };
    },
  );
  if (ended.status === "success") return { ended, values: await get<Values>(`${path}/join`) };
  const kept =
    ended.checkpoint_id && (await get<{ values: Values }>(`/threads/${thread_id}/state/${ended.checkpoint_id}`));
  return { ended, values: kept ? kept.values : null };
}

function sumUsage(runs: WireRun[]): WireRun["usage"] {
  const total: Record<string, number> = {};
  for (const [name, amount] of runs.flatMap(({ usage }) => Object.entries(usage)))
    total[name] = (total[name] ?? 0) + amount;
  if (!total.unpriced_tokens) return total;
  const { cost_usd = 0, priced_cost_usd = 0, ...tokens } = total;
  const known: Record<string, number> = { ...tokens, priced_cost_usd: cost_usd + priced_cost_usd };
  return known;
}

export async function run(agent: string, prompt: string | undefined, flags: RunFlags): Promise<void> {
  const client = clientFor(flags.url);
  const output = new LiveOutput();
  const runsPath = `/threads/${encodeURIComponent(flags.thread ?? crypto.randomUUID())}/runs`;
  const runs: WireRun[] = [];
  let values: Values = null;
  const piped = new PipedInput(flags.stdin, (line) => output.note(line));
  let request = await firstRequest(client, prompt, flags, piped);
  const config = { configurable: { instructions: flags.instructions, model: flags.model } };
  while (request) {
    const json = { ...request, assistant_id: agent, config, stream_mode: ["messages-tuple", "tools", "custom"] };
    const watched = await watch(client, await client.json(runsPath, { json }), output, flags.json ?? false);
    runs.push(watched.ended);
    values = watched.values;
    const interrupt = values?.__interrupt__?.[0];
    if (!canAsk(flags, piped) || !isApproval(interrupt)) break;
    output.endLine();
    const decisions = await askApproval(interrupt);
    request = decisions && answerRequest(interrupt.id, decisions);
  }
  const last = runs.at(-1);
  if (!last) return output.note("\nThe thread still waits for its answer.");

  const ended = { ...last, usage: sumUsage(runs) };
  const interrupts = values?.__interrupt__ ?? [];
  const [interrupt] = interrupts;
  process.exitCode = ended.status === "success" && !piped.missed ? 0 : 1;
  if (flags.json) {
    const { thread_id, run_id, status, checkpoint_id, error, usage, harness } = ended;
    const reply = replyIn(values);
    printJson({ thread_id, run_id, status, reply, interrupts, error, checkpoint_id, usage, harness, values });
    for (const line of interrupt ? howToAnswer(commandFor(client, agent, thread_id), interrupt) : []) output.note(line);
    return;
  }
  // A graph that calls no model streams no text.
  const unstreamed =
    ended.status === "success" &&
    !output.wroteText &&
    !isApproval(interrupt) &&
    values &&
    (replyIn(values) ?? JSON.stringify(values));
  if (unstreamed) output.write(unstreamed);
  output.endLine();
  for (const line of closingLines(client, agent, ended, interrupt)) output.note(line);
}

export function runCommand(program: Command): void {
  withInputFlags(program.command("run"))
    .description("send a message to an agent and watch it work, or answer its approval")
    .argument("<agent>", "an agent's name or an assistant's id")
    .argument("[prompt]", "the message, to which standard input is added")
    .option("--thread <id>", "continue this thread")
    .option("--checkpoint <id>", "rewind the thread to this checkpoint first")
    .option("--branch <name>", "start the thread on this branch of the agent's repository")
    .option("--commit <sha>", "start the thread on this commit of it")
    .option("--instructions <text>", "add to a coding agent's instructions, for this turn")
    .option("--model <id>", "use another model that the agent allows, for this turn")
    .addOption(new Option("--approve", "approve the calls that the thread waits at").conflicts(["reject", "respond"]))
    .addOption(new Option("--reject [reason]", "reject them").conflicts("respond"))
    .option("--respond <text>", "answer an agent's question, or a graph's interrupt")
    .option("--interrupt <id>", "refuse the answer unless the thread still waits at this interrupt")
    .addOption(urlFlag())
    .option("--json", "print only the result, as JSON")
    .action(run);
}
