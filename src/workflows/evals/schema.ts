import { z } from "zod";
import { runOptions } from "../../client/wire/runs.js";
import { choice, section, suggest } from "../../platform/config/suggestions.js";
import { isId } from "../../platform/db/ids.js";
import { messageOf } from "../../platform/errors.js";
import { isJsonObject, type JsonObject } from "../../platform/json.js";
import { claudeModel } from "../../sandbox/models/settings.js";
import type { EvalHook, Scorer } from "./cases.js";
import { compileSchema } from "./checks/json.js";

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

function listOf<Item extends z.ZodType>(item: Item): z.ZodType<z.output<Item>[]> {
  const list = z.array(item).min(1, "is empty, so it checks nothing.");
  return z.preprocess((value) => (Array.isArray(value) ? value : [value]), list);
}

/** Lets a section be written as its main field alone. */
function orJust<Section extends z.ZodType>(field: string, whole: Section): z.ZodType<z.output<Section>> {
  return z.preprocess((value) => (isJsonObject(value) ? value : { [field]: value }), whole);
}

function code<Code>(): z.ZodType<Code | string> {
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
  contains: listOf(text).optional(),
  notContains: listOf(sought).optional(),
  equals: string.optional(),
  matches: pattern.optional(),
};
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

const expectations = section({
  ...textChecks,
  jsonSchema: filled.transform(built(compileSchema)).optional(),
  values: filled.optional(),
  toolCalls: calls.optional(),
  rejectedToolCalls: calls.optional(),
  notToolCalls: listOf(toolName).optional(),
  files: z
    .record(path, file)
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
  commit: string.regex(/^[0-9a-f]{7,64}$/i, "must be seven or more digits of a commit's id.").optional(),
  patch: orJust(
    "contains",
    section({ ...textChecks, files: z.array(text).optional() }).refine(hasAny, NO_CHECK),
  ).optional(),
  command: orJust(
    "run",
    section({ ...textChecks, run: text, exitCode: z.int().min(0).max(255).default(0) }),
  ).optional(),
  judge: orJust(
    "criteria",
    section({ criteria: text, threshold: share.default(0.7), model: claudeModel.optional() }),
  ).optional(),
  scorer: orJust("score", section({ score: code<Scorer>(), threshold: share.default(1) })).optional(),
  error: text.optional(),
  interrupted: z.literal(true, { error: "must be true, or left out." }).optional(),
})
  .refine(hasAny, { error: NO_CHECK, when: ({ issues }) => issues.length === 0 })
  .refine(
    ({ error, interrupted }) => !(error && interrupted),
    "a run cannot both fail and wait. Expect error or interrupted.",
  );

const decision = orJust(
  "type",
  z.looseObject({ type: choice(["approve", "reject", "edit", "respond"]), tool: text.optional() }),
);
const approvals = z.preprocess(
  (value) => (typeof value === "string" ? { always: value } : { inTurn: value }),
  z.object({ always: choice(["approve", "reject"]).optional(), inTurn: z.array(decision).default([]) }),
);
const input = z.custom<string | unknown[] | JsonObject>(
  (value) => typeof value === "string" || (typeof value === "object" && value !== null),
  "must be text, a list of messages, or a run's input.",
);
const hooks = { setup: code<EvalHook>().optional(), teardown: code<EvalHook>().optional() };

const evalCase = section({
  name: text.max(200),
  agent: text.optional(),
  input: input.optional(),
  sessionId: z.union([text, z.int().transform(String)], { error: "must be text." }).optional(),
  threadId: string.refine(isId, "must be a thread's id.").optional(),
  sessionState: object.optional(),
  user: text.optional(),
  metadata: object.default({}),
  config: object.default({}),
  context: object.optional(),
  run: object.default({}),
  tags: z.array(text, { error: "must be a list." }).default([]),
  approvals: approvals.default({ inTurn: [] }),
  resume: z.array(z.unknown(), { error: "must be a list, with one answer for each interrupt." }).default([]),
  timeoutSeconds: timeoutSeconds.optional(),
  minPassRate: share.optional(),
  ...hooks,
  expect: z.preprocess((value) => value ?? {}, expectations),
});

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
  judgeModel: claudeModel.optional(),
  concurrency: limits.concurrency.default(4),
  timeoutSeconds: timeoutSeconds.default(DEFAULT_TIMEOUT_SECONDS),
  repeat: limits.repeat.default(1),
  minPassRate: share.default(1),
  ...hooks,
  cases: z.array(evalCase, { error: "must be a list of cases." }).min(1, "there are none.").max(MAX_CASES),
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

export type SuiteSettings = z.output<typeof suiteSchema>;
export type CaseSettings = z.output<typeof evalCase>;
export type Expectations = z.output<typeof expectations>;
export type TextChecks = Pick<Expectations, keyof typeof textChecks>;
