import type { ApiClient } from "../../client/client.js";
import { followRun } from "../../client/follow-run.js";
import { abortable } from "../../platform/lifecycle/latch.js";
import type { Call } from "./turn-calls.js";

/**
 * Every tool call that these ended runs began. A thread's messages leave out those of subagents and subgraphs, those
 * after a failed run's last step, and all of a graph that keeps no messages.
 */
export async function startedCalls(
  client: ApiClient,
  threadId: string,
  runIds: readonly string[],
  signal: AbortSignal,
): Promise<Call[]> {
  const calls: Call[] = [];
  for (const runId of runIds) {
    const following = followRun(
      client,
      { thread_id: threadId, run_id: runId },
      ({ event, data }) => {
        signal.throwIfAborted();
        if (event === "gap")
          throw new Error("Some of the run's events are no longer kept. Raise the limits in events.");
        if (event.split("|")[0] !== "tools") return;
        const {
          event: stage,
          toolCallId: id,
          name,
          input,
        } = data as { event: string; toolCallId?: string; name: string; input: unknown };
        if (stage === "on_tool_start") calls.push({ id, name, args: input });
      },
      () => signal.throwIfAborted(),
    );
    await abortable(following, signal);
  }
  return calls;
}
