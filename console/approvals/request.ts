import type { ActionRequest, ApprovalRequest } from "../../src/client/wire/approvals";
import { isJsonObject } from "../../src/platform/json";

/** A graph may ask in the shape of an approval too, with less in it. */
export type Action = Omit<ActionRequest, "description" | "toolCallId"> & { toolCallId?: string };

export interface Asked extends Partial<Pick<ApprovalRequest, "reviewConfigs">> {
  actionRequests: Action[];
}

/** Coding agents ask in this shape, and so does LangChain's human-in-the-loop middleware. */
export function isRequest(value: unknown): value is Asked {
  const actions = isJsonObject(value) && value.actionRequests;
  return (
    Array.isArray(actions) &&
    actions.length > 0 &&
    actions.every((action) => typeof action?.name === "string" && isJsonObject(action.args))
  );
}
