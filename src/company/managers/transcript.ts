import type { Anthropic } from "@anthropic-ai/sdk";
import type { Message } from "../../executors/coding/conversation.js";

/** The model is shown as many whole earlier turns as fit in this. The thread keeps them all. */
const MAX_HISTORY_CHARACTERS = 150_000;

/** The API refuses a lone surrogate, which a user's text or a cut can hold. */
function wellFormed(text: string): string {
  return text.replace(/\p{Surrogate}/gu, "\uFFFD");
}

function textBlocks(content: unknown): Anthropic.TextBlockParam[] {
  const texts = typeof content === "string" ? [content] : (content as { text: string }[]).map(({ text }) => text);
  return texts.filter((text) => text.trim() !== "").map((text) => ({ type: "text", text: wellFormed(text) }));
}

function toBlocks(message: Message): Anthropic.ContentBlockParam[] {
  if (message.type === "human") return textBlocks(message.content);
  if (message.type === "tool") {
    const { tool_call_id: tool_use_id, content, status } = message;
    return [{ type: "tool_result", tool_use_id, content: wellFormed(content), is_error: status === "error" }];
  }
  const calls = message.tool_calls.map(({ id, name, args: input }) => ({ type: "tool_use" as const, id, name, input }));
  return [...textBlocks(message.content), ...calls];
}

/** The index of the earliest message to show, which begins a turn. */
function historyStart(messages: Message[], turnStart: number): number {
  let start = turnStart;
  let size = 0;
  for (let index = turnStart - 1; index >= 0; index--) {
    size += JSON.stringify(messages[index]).length;
    if (size > MAX_HISTORY_CHARACTERS) break;
    if (messages[index]?.type === "human") start = index;
  }
  return start;
}

/** `verbatim` has this turn's replies by index, as the model sent them: their thinking is signed, and must go back. */
export function toTranscript(
  messages: Message[],
  turnStart: number,
  verbatim: Record<number, Anthropic.ContentBlockParam[]>,
): Anthropic.MessageParam[] {
  const transcript: { role: "user" | "assistant"; content: Anthropic.ContentBlockParam[] }[] = [];
  const start = historyStart(messages, turnStart);
  for (const [offset, message] of messages.slice(start).entries()) {
    const role = message.type === "ai" ? "assistant" : "user";
    const content = verbatim[start + offset] ?? toBlocks(message);
    const last = transcript.at(-1);
    if (last?.role === role) last.content.push(...content);
    else if (content.length > 0) transcript.push({ role, content: [...content] });
  }
  return transcript;
}
