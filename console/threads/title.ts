import { agentName, useApi } from "../api/queries";
import { headline, messagesOf } from "../conversation/content";
import type { ThreadSummary } from "./thread";

/** Its `metadata.title`, or else its first message, which is asked for again only when its status changes. */
export function useTitle({ thread_id, status, metadata: { title, graph_id } }: ThreadSummary): string {
  const named = typeof title === "string" && title !== "";
  const extract = { first: "values.messages[0].content" };
  const { data } = useApi(
    ["first message", thread_id, status],
    (api) => api.threads.search({ ids: [thread_id], select: ["thread_id"], extract, limit: 1 }),
    { enabled: !named, fixed: true, smooth: true },
  );
  const first = data?.[0]?.extracted?.first;
  // A run that has stored nothing yet, or that failed before it could, still has its input.
  const runs = useApi(["last run", thread_id, status], (api) => api.runs.list(thread_id, { limit: 1 }), {
    enabled: !named && first === null,
    fixed: true,
  });
  const sent = messagesOf(runs.data?.[0]?.kwargs.input)[0]?.content;
  return named ? title : headline(first ?? sent) || (graph_id ? `Thread of ${agentName(graph_id)}` : "Empty thread");
}
