// What a case file can hold that the schema does not describe: functions, and JSON that is passed on as it is.
import type { JsonObject } from "../../platform/json.js";

export interface EvalToolCall {
  name: string;
  args: unknown;
}

/** What a turn did, as a scorer sees it. */
export interface EvalTurn {
  threadId: string;
  runId: string;
  input: unknown;
  /** The text of the turn's last message from the agent. */
  reply: string;
  /** The thread's values after the turn. */
  values: unknown;
  /** The calls that it made. A rejected one is not among them. */
  toolCalls: EvalToolCall[];
  /** A file of the run's checkpoint, or `undefined` if there is none at that path. */
  readFile(path: string): Promise<string | undefined>;
  patch(): Promise<string>;
  /** Aborted when the case times out or the evaluation is stopped. */
  signal: AbortSignal;
}

/** A number is a score from 0 to 1, which passes at the scorer's threshold. */
export type Score = boolean | number | { pass?: boolean; score?: number; reason?: string };
export type Scorer = (turn: EvalTurn) => Score | Promise<Score>;

/** A text block, or any other that the agent takes. An image or a file may give its `path`, from the case file. */
export type EvalContent = string | (JsonObject & { type: string; path?: string })[];
export type EvalMessage = JsonObject & { role?: string; content: EvalContent };

/** An answer to one call that awaits approval. With `tool`, the call must be to that tool. */
export type ScriptedDecision =
  "approve" | "reject" | (JsonObject & { type: "approve" | "reject" | "edit" | "respond"; tool?: string });

export interface HookContext {
  /** The server under evaluation. */
  url: string;
  apiKey: string | undefined;
  /** The case's thread. The suite's own hooks have none. */
  threadId?: string;
  signal: AbortSignal;
}

/** A function, or `"./file.ts:export"`. */
export type EvalHook = string | ((context: HookContext) => unknown);
