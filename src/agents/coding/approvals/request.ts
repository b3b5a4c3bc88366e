// What a person is asked, in the shape of LangChain's human-in-the-loop middleware.

import { isDeepStrictEqual } from "node:util";
import type { ActionRequest, ApprovalRequest, Decision, ProposedCall } from "../../../client/wire/approvals.js";
import { stateOf } from "../../../engine/threads/stored-state.js";
import type { Queryable } from "../../../platform/db/database.js";
import { TidemarkError } from "../../../platform/errors.js";
import type { JsonObject } from "../../../platform/json.js";
import type { Checkpoint, PendingTask } from "../../../storage/checkpoints/rows.js";

export interface Approval {
  id: string;
  value: ApprovalRequest;
}

const MAX_DESCRIBED_CHARACTERS = 4000;

function describe({ name, args, subagent, question, outcomeUnknown }: Omit<ActionRequest, "description">): string {
  const who = subagent === undefined ? "The agent" : `A subagent (${subagent})`;
  const lead = outcomeUnknown
    ? `This ${name} call was approved and started, and then cut off. Its outcome is unknown: it may have ` +
      "done some or all of its work. Approving runs it again."
    : `${who} ${question ? "has a question" : `wants to call ${name}`}.`;
  const json = JSON.stringify(args, null, 2);
  return `${lead}\n\n${json.length > MAX_DESCRIBED_CHARACTERS ? "The arguments are too long to repeat here." : json}`;
}

export function toRequest(actions: Omit<ActionRequest, "description">[]): ApprovalRequest {
  return {
    actionRequests: actions.map((action) => ({ ...action, description: describe(action) })),
    reviewConfigs: actions.map(({ name, question }) => ({
      actionName: name,
      allowedDecisions: [question ? "respond" : "approve", "edit", "reject"],
    })),
  };
}

/** The arguments that a decision lets the call run with. */
export function decidedArgs(action: ActionRequest, decision: Decision): JsonObject {
  return decision.type === "edit" ? decision.editedAction.args : action.args;
}

/** Whether this is the call that was decided on, as the agent proposed it or as a person edited it. */
export function isSameCall({ name, args }: ProposedCall, action: ActionRequest, decision: Decision): boolean {
  const known = [action.args, action.originalArgs, decidedArgs(action, decision)];
  return name === action.name && known.some((candidate) => isDeepStrictEqual(candidate, args));
}

export function approvalIn(tasks: PendingTask[] = []): Approval | undefined {
  return tasks[0]?.interrupts[0] as Approval | undefined;
}

/** What a coding thread's checkpoint waits for, if anything. */
export async function approvalAt(db: Queryable, checkpoint: Checkpoint | undefined): Promise<Approval | undefined> {
  if (checkpoint?.kind !== "paused") return undefined;
  return approvalIn((await stateOf(db, checkpoint))?.tasks);
}

export function pendingError(threadId: string, { id, value }: Approval): TidemarkError {
  const names = [...new Set(value.actionRequests.map(({ name }) => name))].join(", ");
  const message =
    `Thread ${threadId} waits for an answer about ${names} (interrupt ${id}), so this message was not taken. Answer ` +
    'with command.resume, such as {"decisions": [{"type": "reject", "message": "..."}]}, and then send it again.';
  return new TidemarkError("ApprovalPending", "conflict", message);
}
