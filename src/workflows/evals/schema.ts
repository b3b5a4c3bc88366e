import { z } from "zod";
import { runOptions } from "../../client/wire/runs.js";
import { choice, section, suggest } from "../../platform/config/suggestions.js";
import { type OrShort, type Written, writtenAs } from "../../platform/config/written.js";
import { isId } from "../../platform/db/ids.js";
import { messageOf } from "../../platform/errors.js";
import { isJsonObject, type JsonObject } from "../../platform/json.js";
import { claudeModel } from "../../sandbox/models/settings.js";
import type { EvalHook, EvalMessage, Scorer, ScriptedDecision } from "./cases.js";
import { compileSchema } from "./json-schema.js";

export const DEFAULT_TIMEOUT_SECONDS = 600;
const MAX_CASES = 10_000;
const MAX_TIMEOUT_SECONDS = 7 * 24 * 3600;

/** These are the evaluation's own to set, or have a field of the case. */
const OWN_RUN_ARGUMENTS = ["assistant_id", "input", "metadata", "config", "context"];
const RUN_ARGUMENTS = Object.keys(runOptions.shape).filter((key) => !OWN_RUN_ARGUMENTS.includes(key));

const string = z.string({
  error: ({ input }) =>
    input === undefined ? "it is required." : input === null ? "it has no value." : "must be text. Put it in quotes.",
});
const text = string.min(1, "must not be empty.");
const object = z.custom<JsonObject>(isJsonObject, "must be an object.");
const filled = object.refine((value) => Object.keys(value).length > 0, "is empty, so it checks nothing.");
const share = z.number({ error: "must be a number from 0 to 1." }).gt(0, "must be over 0, or it cannot fail.").max(1);
const timeoutSeconds = z.number({ error: "must be a number of seconds." }).positive().max(MAX_TIMEOUT_SECONDS);

/** The suite's settings that a caller may override. */
export const limits = {
  concurrency: z.int({ error: "must be a whole number from 1 to 100." }).min(1).max(100),
  repeat: z.int({ error: "must be a whole number from 1 to 1000." }).min(1).max(1000),
  minPassRate: share,
  timeoutSeconds,
};

interface ListOf<Item extends z.ZodType> extends z.ZodType<z.output<Item>[], Written<Item>[]> {}

function listOf<Item extends z.ZodType>(item: Item): ListOf<Item> {
  const list = z.array(item).min(1, "is empty, so it checks nothing.");
  return writtenAs(z.preprocess((value) => (Array.isArray(value) ? value : [value]), list));
}

/** Lets a section be written as its main field alone. */
function orJust<Section extends z.ZodType, Short = string>(field: string, whole: Section): OrShort<Section, Short> {
  return z.preprocess((value) => (isJsonObject(value) ? value : { [field]: value }), whole) as OrShort<Section, Short>;
}

function code<Code>(): z.ZodType<Code | string, Code | string> {
  const isCode = (value: unknown): boolean =>
    typeof value === "function" || (typeof value === "string" && value !== "");
  return z.custom<Code | string>(isCode, 'must be a function, or where to find one, such as "./checks.ts:name".');
}

function built<T, Result>(build: (value: T) => Result): (value: T, context: z.RefinementCtx) => Result {
  return (value, context) => {
    try {
      return build(value);
    } catch (error) {
      context.addIssue({ code: "custom", message: messageOf(error) });
      return z.NEVER;
    }
  };
}

const hasAny = (value: object): boolean => Object.values(value).some((part) => part !== undefined);

const sought = text.refine(
  (given) => !/[\b\f\v]/.test(given),
  "has a control character, which is what \\b, \\f or \\v means in double quotes. Double the backslash.",
);
const toolName = text.regex(/^[^\s,|()]+$/, "must be one tool's name, without arguments. Give several as a list.");
const calls = listOf(orJust("name", section({ name: text, args: object.optional() })));
const pattern = z
  .union([sought, z.instanceof(RegExp)], { error: "must be a regular expression." })
  .transform(built((given) => (typeof given === "string" ? new RegExp(given) : given)))
  .refine(
    (regex) => /[$^]|\(\?<?[=!]|\\B/.test(regex.source) || "".search(regex) < 0,
    "matches every text, so it could never fail.",
  );
const textChecks = {
  contains: writtenAs<string | string[], string[]>(listOf(text)).optional(),
  notContains: writtenAs<string | string[], string[]>(listOf(sought)).optional(),
  /** Compared without the white space at either end. */
  equals: string.optional(),
  matches: pattern.optional(),
};

/** Every part that is given must hold. */
export interface TextExpectation extends Written<z.ZodObject<typeof textChecks>> {}

const NO_CHECK = "has no check, so it could never fail.";

const file = z.preprocess(
  (value) => (typeof value === "boolean" ? { exists: value } : isJsonObject(value) ? value : { contains: value }),
  section({ ...textChecks, exists: z.boolean().optional() })
    .refine(hasAny, NO_CHECK)
    .refine(
      ({ exists, ...onText }) => exists !== false || !hasAny(onText),
      "a file that must not exist has no text to check.",
    ),
);
const path = text
  .refine(
    (given) => !given.startsWith("/") && !given.split("/").includes(".."),
    "a file's path is relative to /workspace, and stays inside it.",
  )
  .refine((given) => !given.includes("\\"), "write / between folders, and no backslash.");

const scorer = section({ score: code<Scorer>(), threshold: share.default(1) });

const expectations = section({
  ...textChecks,
  /** A JSON Schema for the structured response, or else for the reply read as JSON. */
  jsonSchema: filled.transform(built(compileSchema)).optional(),
  /** A part of the thread's values. */
  values: filled.optional(),
  /** Calls that the turn made in this order, with others allowed between. `args` is a part of the arguments. */
  toolCalls: calls.optional(),
  /** Like `toolCalls`, for the calls that the case's `approvals` kept from running. */
  rejectedToolCalls: calls.optional(),
  notToolCalls: listOf(toolName).optional(),
  /** By path: text that the file holds, whether it exists, or checks on its text. */
  files: z
    .record(path, writtenAs<string | boolean | TextExpectation, z.output<typeof file>>(file))
    .refine(hasAny, NO_CHECK)
    .superRefine((files, context) => {
      for (const [name, { exists }] of Object.entries(files)) {
        if (exists !== false || !/\*|^~\/|^\$\{?[A-Z]+\}?\/|^\s|\s$/.test(name)) continue;
        const message =
          "a path is taken as it stands, with no *, ~, variable or space around it. Check this with a command.";
        context.addIssue({ code: "custom", path: [name], message });
      }
    })
    .optional(),
  /** The pinned commit, or its first seven or more digits. */
  commit: string.regex(/^[0-9a-f]{7,64}$/i, "must be seven or more digits of a commit's id.").optional(),
  /** Text that the patch holds, or checks on it. `files` are exactly the paths that it changes. */
  patch: orJust(
    "contains",
    section({ ...textChecks, files: z.array(text).optional() }).refine(hasAny, NO_CHECK),
  ).optional(),
  /** A shell command for a throwaway sandbox restored from the run's checkpoint. The text checks are on its output. */
  command: orJust(
    "run",
    section({ ...textChecks, run: text, exitCode: z.int().min(0).max(255).default(0) }),
  ).optional(),
  /** What a model judges the turn by. The default threshold is 0.7. */
  judge: orJust(
    "criteria",
    section({ criteria: text, threshold: share.default(0.7), model: claudeModel.optional() }),
  ).optional(),
  /** A function, or `"./file.ts:export"`. The default threshold is 1. */
  scorer: orJust<typeof scorer, Scorer | string>("score", scorer).optional(),
  /** The run must fail, with this in the error's name or message. */
  error: text.optional(),
  /** The run must end with an approval or another interrupt pending. */
  interrupted: z.literal(true, { error: "must be true, or left out." }).optional(),
})
  .refine(hasAny, { error: NO_CHECK, when: ({ issues }) => issues.length === 0 })
  .refine(
    ({ error, interrupted }) => !(error && interrupted),
    "a run cannot both fail and wait. Expect error or interrupted.",
  );

/** The text checks are on the reply. */
export interface EvalExpectations extends TextExpectation, Written<typeof expectations> {}
export interface Expectations extends z.output<typeof expectations> {}

const decision = orJust(
  "type",
  z.looseObject({ type: choice(["approve", "reject", "edit", "respond"]), tool: text.optional() }),
);
const approvals = z.preprocess(
  (value) => (typeof value === "string" ? { always: value } : { inTurn: value }),
  z.object({ always: choice(["approve", "reject"]).optional(), inTurn: z.array(decision).default([]) }),
);
const input = z.custom<string | EvalMessage[] | JsonObject>(
  (value) => typeof value === "string" || (typeof value === "object" && value !== null),
  "must be text, a list of messages, or a run's input.",
);
const hooks = { setup: code<EvalHook>().optional(), teardown: code<EvalHook>().optional() };

const evalCase = section({
  name: text.max(200),
  /** An agent's name or an assistant's id. The default is the suite's. */
  agent: text.optional(),
  /** Text, messages, or a run's whole input. It may be left out if `run` has a `command`. */
  input: input.optional(),
  /** Cases that share one run in order, as turns of one thread. */
  sessionId: writtenAs<string>(z.union([text, z.int().transform(String)], { error: "must be text." })).optional(),
  /** Runs the case's session on this existing thread. */
  threadId: string.refine(isId, "must be a thread's id.").optional(),
  sessionState: object.optional(),
  /** Sent as `user_id` in the run's `config.configurable` and in its metadata. */
  user: text.optional(),
  metadata: object.default({}),
  config: object.default({}),
  context: object.optional(),
  /** Any other run arguments, in the API's spelling. */
  run: object.default({}),
  tags: z.array(text, { error: "must be a list." }).default([]),
  /** One answer for every approval, or one for each in turn. */
  approvals: writtenAs<"approve" | "reject" | ScriptedDecision[], z.output<typeof approvals>>(approvals).default({
    inTurn: [],
  }),
  /** The answers, in turn, to interrupts that are not approvals. */
  resume: z.array(z.unknown(), { error: "must be a list, with one answer for each interrupt." }).default([]),
  timeoutSeconds: timeoutSeconds.optional(),
  minPassRate: share.optional(),
  ...hooks,
  expect: writtenAs<EvalExpectations, Expectations>(z.preprocess((value) => value ?? {}, expectations)),
});

export interface EvalCase extends Written<typeof evalCase> {}
export interface CaseSettings extends z.output<typeof evalCase> {}

export const suiteSchema = section({
  $schema: z.string().optional(),
  name: text.optional(),
  agent: text.optional(),
  server: z
    .custom<string | object>(
      (value) => typeof value === "string" || isJsonObject(value),
      "must be a configuration, or its file.",
    )
    .optional(),
  /** The model of judges that name none. */
  judgeModel: claudeModel.optional(),
  /** How many sessions run at once. The default is 4. */
  concurrency: limits.concurrency.default(4),
  /** For each case, with its hooks and checks. The default is 600. */
  timeoutSeconds: timeoutSeconds.default(DEFAULT_TIMEOUT_SECONDS),
  /** How often each session runs, each time on a fresh thread. The default is 1. */
  repeat: limits.repeat.default(1),
  /** The share of a case's repeats that must pass. The default is 1. */
  minPassRate: share.default(1),
  ...hooks,
  cases: z
    .array(writtenAs<EvalCase, CaseSettings>(evalCase), { error: "must be a list of cases." })
    .min(1, "there are none.")
    .max(MAX_CASES),
}).superRefine(({ cases, agent }, context) => {
  const names = new Set<string>();
  const sessions = new Map<string, string>();
  const threads = new Map<string, string | undefined>();
  cases.forEach((each, index) => {
    const refuse = (field: string, message: string): void =>
      context.addIssue({ code: "custom", path: ["cases", index, field], message });
    if (names.size === names.add(each.name).size) refuse("name", "an earlier case has this name.");
    if (!(each.agent ?? agent)) refuse("agent", "name one, here or at the top of the file.");
    if (each.input === undefined && !each.run.command) refuse("input", "it is required.");
    if (each.input === undefined && each.sessionState) refuse("sessionState", "it needs an input to go with.");
    // The API ignores an argument that it does not know, so a misspelt one would go unnoticed.
    for (const key of Object.keys(each.run).filter((key) => !RUN_ARGUMENTS.includes(key))) {
      const problem = OWN_RUN_ARGUMENTS.includes(key)
        ? "has its own field."
        : `is not known. ${suggest(key, RUN_ARGUMENTS)}`;
      refuse("run", `${key} ${problem}`);
    }
    if (each.sessionId === undefined) return;
    const folded = each.sessionId.normalize("NFKC").trim().toLowerCase();
    const spelling = sessions.get(folded) ?? each.sessionId;
    sessions.set(folded, spelling);
    if (spelling !== each.sessionId)
      refuse(
        "sessionId",
        `is nearly ${JSON.stringify(spelling)}, but would get another thread. Spell it the same, or rename it.`,
      );
    if (!threads.has(each.sessionId)) threads.set(each.sessionId, each.threadId);
    else if (each.threadId && each.threadId !== threads.get(each.sessionId))
      refuse("threadId", "a session has one thread. Give it in the session's first case.");
  });
});

/** A suite, less its `server`, whose type only app/ knows. */
export interface SuiteConfig extends Omit<Written<typeof suiteSchema>, "$schema" | "server"> {}
export type SuiteSettings = z.output<typeof suiteSchema>;
export type TextChecks = Pick<Expectations, keyof typeof textChecks>;
