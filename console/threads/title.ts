import { agentName, useApi } from "../api/queries";
import type { Run, Thread } from "../api/types";
import { headline, messagesOf } from "../conversation/content";

/** Its `metadata.title`, or else its first message, which is asked for again only when its status changes. */
export function useTitle({ thread_id, status, metadata: { title, graph_id } }: Thread): string {
  const named = typeof title === "string" && title !== "";
  const body = { ids: [thread_id], select: ["thread_id"], extract: { first: "values.messages[0].content" } };
  const { data } = useApi<{ extracted: { first: unknown } }[]>("/threads/search", {
    body,
    enabled: !named,
    fixed: true,
    version: status,
    smooth: true,
  });
  const first = data?.[0]?.extracted.first;
  // A run that has stored nothing yet, or that failed before it could, still has its input.
  const runs = useApi<Run[]>(`/threads/${thread_id}/runs?limit=1`, {
    enabled: !named && first === null,
    fixed: true,
    version: status,
  });
  const sent = messagesOf(runs.data?.[0]?.kwargs.input)[0]?.content;
  return named ? title : headline(first ?? sent) || (graph_id ? `Thread of ${agentName(graph_id)}` : "Empty thread");
}
