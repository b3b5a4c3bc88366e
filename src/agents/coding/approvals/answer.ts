// Reads `command.resume`, and holds it against what was asked.
import { z } from "zod";
import type { Decision } from "../../../client/wire/approvals.js";
import type { RunRequest } from "../../../engine/runs/agent.js";
import { describeIssues, section } from "../../../platform/config/suggestions.js";
import { TidemarkError } from "../../../platform/errors.js";
import { isJsonObject, type JsonObject } from "../../../platform/json.js";
import type { Approval } from "./request.js";

export const MAX_CALLS = 100;
const MAX_MESSAGE_CHARACTERS = 65_536;
const EXAMPLE = '{"decisions": [{"type": "approve"}]}';

const message = z.string().max(MAX_MESSAGE_CHARACTERS, `is over the limit of ${MAX_MESSAGE_CHARACTERS} characters.`);
const editedAction = z.object(
  { name: z.string(), args: z.custom<JsonObject>(isJsonObject, "must be an object.") },
  { error: 'must be the call to make, such as {"name": "Bash", "args": {"command": "ls"}}.' },
);

/** LangChain for Python spells one field in its own way. */
function respell(value: unknown): unknown {
  if (!isJsonObject(value) || !("edited_action" in value)) return value;
  const { edited_action, ...rest } = value;
  return { editedAction: edited_action, ...rest };
}

// Strict, so that an approval with edited arguments is not taken for a plain one.
const decision = z.preprocess(
  respell,
  z.discriminatedUnion(
    "type",
    [
      section({ type: z.literal("approve") }),
      section({ type: z.literal("edit"), editedAction }),
      section({ type: z.literal("reject"), message: message.nullish().transform((text) => text ?? undefined) }),
      section({ type: z.literal("respond"), message }),
    ],
    { error: 'must be "approve", "edit", "reject" or "respond".' },
  ),
);
const response = z.object(
  {
    decisions: z
      .array(decision, { error: `must be a list, as in ${EXAMPLE}.` })
      .min(1)
      .max(MAX_CALLS),
  },
  { error: `must be an object, such as ${EXAMPLE}.` },
);

export interface Answer {
  /** Absent when the answer is for whatever the thread waits for. */
  interruptId: string | undefined;
  decisions: Decision[];
}

function invalid(problem: string): TidemarkError {
  return new TidemarkError("InvalidDecision", "invalid", problem);
}

/** `undefined` for a request that brings a message and no answer. */
export function parseAnswer({ command, input }: RunRequest): Answer | undefined {
  if (!command) return undefined;
  const { resume, ...rest } = command;
  const extra = Object.keys(rest).find((key) => rest[key] !== null && rest[key] !== undefined);
  if (extra) throw invalid(`A coding agent takes no command.${extra.slice(0, 100)}. Send command.resume alone.`);
  if (Object.keys(input ?? {}).length > 0) throw invalid("Send either input or command.resume, and not both.");

  const [first, ...others] = isJsonObject(resume) && !("decisions" in resume) ? Object.entries(resume) : [];
  const keyed = others.length === 0 && isJsonObject(first?.[1]) ? first : undefined;
  const result = z.object({ resume: response }).safeParse({ resume: keyed ? keyed[1] : resume });
  if (result.success) return { interruptId: keyed?.[0], decisions: result.data.resume.decisions };
  const problems = describeIssues(result.error, "resume").slice(0, 5);
  throw invalid(problems.map((problem) => `command.${problem}`).join(" "));
}

/** Throws unless there is one allowed decision for each call. */
export function checkDecisions(decisions: Decision[], { value: { reviewConfigs } }: Approval): void {
  if (decisions.length !== reviewConfigs.length) {
    throw invalid(`The interrupt needs ${reviewConfigs.length} decision(s), one a call, and got ${decisions.length}.`);
  }
  for (const [index, { actionName, allowedDecisions }] of reviewConfigs.entries()) {
    const given = decisions[index] as Decision;
    const where = `command.resume.decisions[${index}]`;
    if (!allowedDecisions.includes(given.type)) {
      throw invalid(`${where}: ${actionName} takes ${allowedDecisions.join(", ")}, and not ${given.type}.`);
    }
    if (given.type === "edit" && given.editedAction.name !== actionName) {
      throw invalid(`${where}: an edit can change the arguments of ${actionName}, and not the tool.`);
    }
  }
}
