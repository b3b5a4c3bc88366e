// A subagent's calls are no part of the thread's state, so they are read from its events, for as long as those are kept.
import { useQuery } from "@tanstack/react-query";
import { EventSourceParserStream } from "eventsource-parser/stream";
import { request } from "../api/http";
import { POLL_MS, queryClient } from "../api/queries";
import type { Message, ToolCall } from "../api/types";

interface ToolEvent {
  namespace: string[];
  data: { event: string; tool_call_id: string; tool_name: string; input?: unknown; output?: unknown; message?: string };
}

export interface SubagentCall {
  /** The namespace of the call that started the subagent. */
  beneath: string | undefined;
  call: ToolCall;
  result?: Message;
}

function note(calls: Map<string, SubagentCall>, { namespace, data }: ToolEvent): void {
  const { event, tool_call_id: id, tool_name: name, input: args, output, message } = data;
  const known = calls.get(id);
  if (event === "tool-started") calls.set(id, { beneath: namespace.at(-1), call: { id, name, args } });
  if (known && event === "tool-finished") calls.set(id, { ...known, result: { content: output } });
  if (known && event === "tool-error") calls.set(id, { ...known, result: { content: message, status: "error" } });
}

/** All that are on show share one stream, which closes with the last of them. */
export function useSubagentCalls(threadId: string, callId: string): SubagentCall[] {
  const queryKey = ["fixed", "subagents", threadId];
  const { data = [] } = useQuery<SubagentCall[]>({
    queryKey,
    async queryFn({ signal }) {
      const body = { channels: ["tools"], namespaces: [["tools"]], since: 0 };
      const response = await request(`/threads/${threadId}/stream/events`, { body, signal });
      const events = response.body?.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream());
      const reader = events?.getReader();
      const calls = new Map<string, SubagentCall>();
      for (let next = await reader?.read(); next?.value; next = await reader?.read()) {
        if (next.value.event !== "tools") continue;
        note(calls, JSON.parse(next.value.data).params);
        queryClient.setQueryData(queryKey, [...calls.values()]);
      }
      return [...calls.values()];
    },
    structuralSharing: false,
    // Only once the stream has ended, as when the server restarts.
    refetchInterval: POLL_MS,
  });
  return data.filter(({ beneath }) => beneath === `tools:${callId}`);
}
