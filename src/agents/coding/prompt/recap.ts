// Tells a model, in text, a part of the thread that its own history lacks.

import type { UnfinishedTurn } from "../../../client/wire/values.js";
import { isJsonObject } from "../../../platform/json.js";
import { describeEnding } from "../conversation/unfinished-turns.js";
import type { Message } from "../conversation/values.js";

const MAX_OUTPUT_CHARACTERS = 4000;
const WITHHELD = "[Left out, because the model's provider refused a request that held it.]";
const GAP = "[Messages are left out here, for length.]";
/** What a message says must not pass for a part of the recap, or end the reminder that holds it. */
const OWN_TAGS = /<(?=\s*\/?\s*(system-reminder|recap-))/gi;

interface Recounting {
  messages: Message[];
  endings: UnfinishedTurn[];
  /** The user's words are given room first, and then the newest of the rest. */
  maxCharacters: number;
  withholds?(message: Message): boolean;
}

function shorten(text: string, max: number): string {
  if (text.length <= max) return text;
  const half = Math.floor(max / 2);
  return `${text.slice(0, half)}\n[${text.length - 2 * half} characters are left out]\n${text.slice(text.length - half)}`;
}

function tagged(tag: string, text: string, max: number): string {
  return `<recap-${tag}>${shorten(text, max).replace(OWN_TAGS, "&lt;").toWellFormed()}</recap-${tag}>`;
}

function wordsOf(content: unknown): string {
  if (typeof content === "string") return content;
  const parts = [content].flat().filter(isJsonObject);
  return parts.map(({ type, text, filename }) => (type === "text" ? text : `[${filename ?? type}]`)).join("\n");
}

function render(message: Message, { maxCharacters, withholds }: Recounting): string {
  if (withholds?.(message)) return WITHHELD;
  if (message.type === "human") return tagged("user", wordsOf(message.content), maxCharacters / 2);
  if (message.type === "tool") return tagged("result", `${message.name}: ${message.content}`, MAX_OUTPUT_CHARACTERS);
  const calls = message.tool_calls.map(({ name, args }) => ["call", `${name}: ${JSON.stringify(args)}`] as const);
  const said = message.content ? [["assistant", message.content] as const] : [];
  return [...said, ...calls].map(([tag, text]) => tagged(tag, text, MAX_OUTPUT_CHARACTERS)).join("\n");
}

export function recap(recounting: Recounting): string {
  const { messages, endings } = recounting;
  const tell = (turns: UnfinishedTurn[]): string[] =>
    turns.map((turn) => tagged("ending", describeEnding(turn), MAX_OUTPUT_CHARACTERS));
  const newestFirst = messages.toReversed();
  const shown = new Map<Message, string>();
  let room = recounting.maxCharacters;
  for (const fromUser of [true, false]) {
    for (const message of newestFirst.filter(({ type }) => (type === "human") === fromUser)) {
      const ended = endings.filter(({ after_message_id }) => after_message_id === message.id);
      const text = [render(message, recounting), ...tell(ended)].join("\n");
      if (text.length > room) break;
      room -= text.length;
      shown.set(message, text);
    }
  }
  // A turn that ended right after a step has no message left to follow.
  const ids = new Set<string | null>(messages.map(({ id }) => id));
  const earlier = tell(endings.filter(({ after_message_id }) => !ids.has(after_message_id)));
  const lines = [...earlier, ...messages.map((message) => shown.get(message) ?? GAP)];
  return lines.filter((line, index) => line && !(line === lines[index - 1] && line.startsWith("["))).join("\n");
}
