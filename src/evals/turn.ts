// Plays one case against a server, through the public API alone.
import { randomUUID } from "node:crypto";
import { z } from "zod";
import type { RunError } from "../events/event.js";
import { type ApiClient, patiently } from "../http/client.js";
import { isJsonObject, type JsonObject } from "../json.js";
import type { EvalToolCall } from "./cases.js";
import type { LoadedCase } from "./load.js";
import { addUsage } from "./report.js";
import type { Trial } from "./runner.js";
import { ScriptedAnswers } from "./scripted-answers.js";
import { startedCalls } from "./tool-events.js";

/** How long a run gets to end once it has been cancelled. */
const CANCEL_MS = 15_000;
/** An agent that is always approved could ask for ever. */
const MAX_RUNS = 200;

export type TurnRequest = Pick<LoadedCase, "agent" | "input"> &
  Partial<Pick<LoadedCase, "user" | "metadata" | "config" | "context" | "run" | "approvals" | "resume">> & {
    /** Discards the thread's working copy first, so that its files come from the store. */
    cold?: boolean;
  };

export interface Interrupt {
  id: string;
  value: unknown;
}

export interface PlayedTurn {
  threadId: string;
  runId: string;
  input: unknown;
  error: RunError | null;
  /** The model that its agent called, if the server knows of one. */
  model: string | null;
  /** `null` unless it is paused. A pause before or after a graph's node has none. */
  interrupts: Interrupt[] | null;
  /** How many scripted answers were never asked for. */
  unusedAnswers: number;
  values: JsonObject;
  reply: string;
  /** The calls in the turn's own messages. */
  toolCalls: EvalToolCall[];
  /** The calls that began at any depth, which are read from the events. */
  startedCalls(): Promise<EvalToolCall[]>;
}

interface WireRun {
  run_id: string;
  status: string;
  error: RunError | null;
  model: string | null;
  usage: Record<string, number | undefined>;
}

const message = z.object({
  id: z.unknown().optional(),
  type: z.string().optional(),
  role: z.string().optional(),
  content: z.union([z.string(), z.array(z.unknown())]).catch(""),
  tool_calls: z.array(z.object({ name: z.string(), args: z.unknown() })).catch([]),
});
type Message = z.output<typeof message>;

export function messagesIn(values: JsonObject): Message[] {
  return Array.isArray(values.messages) ? values.messages.flatMap((each) => message.safeParse(each).data ?? []) : [];
}

export function textOf({ content }: Message): string {
  if (typeof content === "string") return content;
  return content.map((block) => (isJsonObject(block) && block.type === "text" ? block.text : "")).join("");
}

/** The agent's messages that were not there before. One without an id is told by its place. */
function repliesSince(before: JsonObject, after: JsonObject): Message[] {
  const known = new Set(messagesIn(before).map(({ id }, index) => id ?? index));
  return messagesIn(after).filter(
    ({ id, type, role }, index) => !known.has(id ?? index) && (type === "ai" || role === "assistant"),
  );
}

function runArguments({ agent, user, metadata, config = {}, context, run, cold }: TurnRequest): JsonObject {
  const identity = user === undefined ? {} : { user_id: user };
  const configurable = { ...(config.configurable as JsonObject), ...identity, ...(cold && { cold }) };
  return {
    ...{ assistant_id: agent, metadata: { ...metadata, ...identity }, config: { ...config, configurable }, context },
    ...{ stream_mode: [run?.stream_mode ?? [], "tools"].flat(), stream_subgraphs: true },
  };
}

/** Submits a run and waits for its end. If the trial ends first, the run is cancelled. */
async function runToEnd(client: ApiClient, trial: Trial, json: JsonObject): Promise<WireRun & { values: JsonObject }> {
  const { signal, threadId, usage } = trial;
  const runs = `/threads/${threadId}/runs`;
  const headers = { "idempotency-key": randomUUID() };
  signal.throwIfAborted();
  // The request itself is not aborted, since a run whose id is unknown could not be cancelled.
  const { run_id } = await patiently(() => client.json<WireRun>(runs, { json, headers }), signal);
  trial.runIds.push(run_id);
  const path = `${runs}/${run_id}`;
  const readRun = async (until: AbortSignal): Promise<WireRun> => {
    const run = await patiently(() => client.json<WireRun>(path, { signal: until }), until);
    addUsage(usage, run.usage);
    return run;
  };
  try {
    const values = await patiently(() => client.outcome(`${path}/join`, { signal }), signal);
    return { ...(await readRun(signal)), values: isJsonObject(values) ? values : { value: values } };
  } catch (error) {
    const grace = AbortSignal.timeout(CANCEL_MS);
    await client.fetch(`${path}/cancel?wait=1`, { method: "POST", signal: grace }).catch(() => {});
    await readRun(grace).catch(() => {});
    throw error;
  }
}

/** Sends the input, answers the interrupts that the case has answers for, and returns what the turn did. */
export async function playTurn(client: ApiClient, trial: Trial, request: TurnRequest): Promise<PlayedTurn> {
  const { threadId, signal } = trial;
  const { checkpoint_id: _id, checkpoint: _checkpoint, after_seconds: _delay, ...everyRun } = request.run ?? {};
  const from = request.run?.checkpoint_id ? `/${encodeURIComponent(String(request.run.checkpoint_id))}` : "";
  const stateAt = async (suffix: string): Promise<JsonObject> => {
    const read = (): Promise<JsonObject> => client.json(`/threads/${threadId}/state${suffix}`, { signal });
    const { values } = await patiently(read, signal);
    return isJsonObject(values) ? values : {};
  };
  const before = await stateAt(from);
  const answers = new ScriptedAnswers(request.approvals, request.resume);
  const runIds: string[] = [];

  let next: JsonObject = { ...request.run, input: request.input };
  for (let count = 0; count < MAX_RUNS; count++) {
    const run = await runToEnd(client, trial, { ...next, ...runArguments(request) });
    const { __interrupt__, __error__, ...joined } = run.values;
    runIds.push(run.run_id);
    // A run that is cancelled in the middle of a step leaves its tasks, and has not paused.
    const interrupts = run.status === "success" ? ((__interrupt__ ?? null) as Interrupt[] | null) : null;
    const resume = answers.for(interrupts ?? []);
    if (resume) {
      next = { ...everyRun, command: { resume } };
      continue;
    }
    const cancelled = run.status === "interrupted" ? { error: "RunCancelled", message: "It was cancelled." } : null;
    const values = __error__ ? await stateAt("") : joined;
    const replies = repliesSince(before, values);
    const last = replies.at(-1);
    trial.reply = last ? textOf(last) : "messages" in values || __error__ ? "" : JSON.stringify(values);
    return {
      ...{ threadId, runId: run.run_id, input: request.input, model: run.model, interrupts, values },
      error: run.error ?? (__error__ as RunError | undefined) ?? cancelled,
      unusedAnswers: answers.unused,
      reply: trial.reply,
      toolCalls: replies.flatMap((reply) => reply.tool_calls),
      startedCalls: () => startedCalls(client, threadId, runIds, signal),
    };
  }
  throw new Error(`The turn was still asking after ${MAX_RUNS} answers, which is the limit.`);
}
