import type { Anthropic } from "@anthropic-ai/sdk";
import { describeEnding, suspectMessages } from "../../../agents/coding/conversation/unfinished-turns.js";
import type { CodingValues, Message } from "../../../agents/coding/conversation/values.js";
import { reminder } from "../../../agents/coding/prompt/notes.js";

/** The model is shown as many whole earlier turns as fit in this. The thread keeps them all. */
const MAX_HISTORY_CHARACTERS = 150_000;
const EARLIER_TURNS = reminder(
  "Earlier turns of this conversation are left out, for length. The user can still see them.",
);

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

/** Ever more of the messages that a provider may be refusing: none, then the failed turns' work, then all of those turns. */
export function suspicions(values: CodingValues): Set<Message>[] {
  const all = suspectMessages(values);
  const work = new Set([...all].filter(({ type }) => type !== "human"));
  return [new Set(), ...(work.size > 0 ? [work] : []), ...(all.size > work.size ? [all] : [])];
}

/** `verbatim` has this turn's replies by index, as the model sent them: their thinking is signed, and must go back. */
export function toTranscript(
  { messages, unfinished_turns = [] }: CodingValues,
  turnStart: number,
  verbatim: Record<number, Anthropic.ContentBlockParam[]>,
  withheld: ReadonlySet<Message> = new Set(),
): Anthropic.MessageParam[] {
  const transcript: { role: "user" | "assistant"; content: Anthropic.ContentBlockParam[] }[] = [];
  const add = (role: "user" | "assistant", content: Anthropic.ContentBlockParam[]): void => {
    const last = transcript.at(-1);
    if (last?.role === role) last.content.push(...content);
    else if (content.length > 0) transcript.push({ role, content: [...content] });
  };
  const start = historyStart(messages, turnStart);
  if (start > 0) add("user", textBlocks(EARLIER_TURNS));
  // An ending is told with the user's next message, since nothing may come between a call and its result.
  let endings: string[] = [];
  for (const [offset, message] of messages.slice(start).entries()) {
    if (message.type === "human") {
      add("user", endings.flatMap(textBlocks));
      endings = [];
    }
    if (!withheld.has(message)) {
      add(message.type === "ai" ? "assistant" : "user", verbatim[start + offset] ?? toBlocks(message));
    }
    const ended = unfinished_turns.filter(({ after_message_id }) => after_message_id === message.id);
    endings.push(...ended.map((turn) => reminder(describeEnding(turn))));
  }
  return transcript;
}
