// A message has a call as the agent proposed it. What a person made of it is in the record of their decision.

import { useQuery } from "@tanstack/react-query";
import type { Approval } from "../../src/client/wire/approvals";
import type { JsonObject } from "../../src/platform/json";
import { api } from "../api/client";
import { isPassing } from "../api/queries";
import type { ThreadSummary } from "../threads/thread";
import { readThread } from "../threads/thread";

const MAX_FORKS = 20;

export interface Edit {
  args: JsonObject;
  /** It was started, and nobody knows how it ended. */
  inDoubt: boolean;
}

/** Newest first. */
function decisionsOf(thread_id: string): Promise<Approval[]> {
  return api.threads.approvals({ status: "decided", thread_id });
}

/** A fork has the calls of its source, and none of its records. */
async function inherited({ metadata, created_at }: ThreadSummary, depth = 0): Promise<Approval[]> {
  const sourceId = metadata.forked_from?.thread_id;
  if (!sourceId || depth === MAX_FORKS) return [];
  try {
    const source = await readThread(sourceId);
    const earlier = (await decisionsOf(source.thread_id)).filter(({ decided_at }) => String(decided_at) <= created_at);
    return [...earlier, ...(await inherited(source, depth + 1))];
  } catch (error) {
    if (isPassing(error)) throw error;
    return [];
  }
}

function editsIn(newestFirst: Approval[]): Map<string, Edit> {
  const edits = new Map<string, Edit>();
  for (const { request, decisions, outcomes } of newestFirst.toReversed()) {
    for (const [index, { toolCallId, args, originalArgs, question }] of request.actionRequests.entries()) {
      const decision = decisions?.[index];
      // Whatever is decided later, it is the edited call that may have run.
      const stands = edits.get(toolCallId)?.inDoubt && !["started", "ran", "unknown"].includes(String(outcomes[index]));
      if (question || stands) continue;
      const edited = decision?.type === "edit" ? decision.editedAction.args : originalArgs && args;
      if (edited) edits.set(toolCallId, { args: edited, inDoubt: outcomes[index] === "unknown" });
      else edits.delete(toolCallId);
    }
  }
  return edits;
}

/** By the id of the call. They are read again when `version` changes, and never if there is none. */
export function useEdits(thread: ThreadSummary, version: unknown): ReadonlyMap<string, Edit> {
  const { data = [] } = useQuery({
    queryKey: ["fixed", "edits", thread.thread_id, version],
    queryFn: async () => [...(await decisionsOf(thread.thread_id)), ...(await inherited(thread))],
    enabled: version !== undefined,
    placeholderData: (earlier) => earlier,
    refetchOnWindowFocus: false,
    gcTime: 0,
  });
  return editsIn(data);
}
