// What users write. The schema in schema.ts checks it and fills in the defaults.
import type { JsonObject } from "../../platform/json.js";
import type { ClaudeModel } from "../../sandbox/models/claude.js";

/** Every part that is given must hold. */
export interface TextExpectation {
  contains?: string | string[];
  notContains?: string | string[];
  /** Compared without the white space at either end. */
  equals?: string;
  matches?: string | RegExp;
}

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

/** The text checks are on the reply. */
export interface EvalExpectations extends TextExpectation {
  /** A JSON Schema for the structured response, or else for the reply read as JSON. */
  jsonSchema?: JsonObject;
  /** A part of the thread's values. */
  values?: JsonObject;
  /** Calls that the turn made in this order, with others allowed between. `args` is a part of the arguments. */
  toolCalls?: (string | { name: string; args?: JsonObject })[];
  /** Like `toolCalls`, for the calls that the case's `approvals` kept from running. */
  rejectedToolCalls?: (string | { name: string; args?: JsonObject })[];
  notToolCalls?: string[];
  /** By path: text that the file holds, whether it exists, or checks on its text. */
  files?: Record<string, string | boolean | TextExpectation>;
  /** The pinned commit, or its first seven or more digits. */
  commit?: string;
  /** Text that the patch holds, or checks on it. `files` are exactly the paths that it changes. */
  patch?: string | (TextExpectation & { files?: string[] });
  /** A shell command for a throwaway sandbox restored from the run's checkpoint. The text checks are on its output. */
  command?: string | (TextExpectation & { run: string; exitCode?: number });
  /** What a model judges the turn by. The default threshold is 0.7. */
  judge?: string | { criteria: string; threshold?: number; model?: string | ClaudeModel };
  /** A function, or `"./file.ts:export"`. The default threshold is 1. */
  scorer?: Scorer | string | { score: Scorer | string; threshold?: number };
  /** The run must fail, with this in the error's name or message. */
  error?: string;
  /** The run must end with an approval or another interrupt pending. */
  interrupted?: true;
}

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

export interface EvalCase {
  name: string;
  /** An agent's name or an assistant's id. The default is the suite's. */
  agent?: string;
  /** Text, messages, or a run's whole input. It may be left out if `run` has a `command`. */
  input?: string | EvalMessage[] | JsonObject;
  /** Cases that share one run in order, as turns of one thread. */
  sessionId?: string;
  /** Runs the case's session on this existing thread. */
  threadId?: string;
  sessionState?: JsonObject;
  /** Sent as `user_id` in the run's `config.configurable` and in its metadata. */
  user?: string;
  metadata?: JsonObject;
  config?: JsonObject;
  context?: JsonObject;
  /** Any other run arguments, in the API's spelling. */
  run?: JsonObject;
  tags?: string[];
  /** One answer for every approval, or one for each in turn. */
  approvals?: "approve" | "reject" | ScriptedDecision[];
  /** The answers, in turn, to interrupts that are not approvals. */
  resume?: unknown[];
  timeoutSeconds?: number;
  minPassRate?: number;
  setup?: EvalHook;
  teardown?: EvalHook;
  expect: EvalExpectations;
}

export interface SuiteConfig {
  name?: string;
  agent?: string;
  /** The model of judges that name none. */
  judgeModel?: string | ClaudeModel;
  /** How many sessions run at once. The default is 4. */
  concurrency?: number;
  /** For each case, with its hooks and checks. The default is 600. */
  timeoutSeconds?: number;
  /** How often each session runs, each time on a fresh thread. The default is 1. */
  repeat?: number;
  /** The share of a case's repeats that must pass. The default is 1. */
  minPassRate?: number;
  setup?: EvalHook;
  teardown?: EvalHook;
  cases: EvalCase[];
}
