// What a harness is started with. If its conversation is refused, it is started again with less of it.

import { failedAtModel, suspectMessages } from "../conversation/unfinished-turns.js";
import type { CodingValues, Message } from "../conversation/values.js";
import type { Untold } from "../native.js";
import { recap } from "./recap.js";

export interface Briefing {
  /** Whether the harness begins a new conversation, and not the thread's own. */
  afresh: boolean;
  /** For the model. */
  notes: string[];
  /** For the user, when something is left out. */
  notice?: string;
}

const MAX_CHARACTERS = { untold: 200_000, whole: 60_000, least: 8000 };
const UNTOLD =
  "The conversation went on after the last thing in your history, as follows. The files are as that left them, a call " +
  "that was cut off may be partly done, and background processes are gone. Take up unfinished work only if the " +
  "user's new message calls for it.";
const AFRESH =
  "This conversation began earlier, and your history of it could not be used. The files are as it left them. This is " +
  "what was said and done.";

/** Whether the model has not been heard from since a turn failed at it. */
export function failedBefore({ unfinished_turns = [] }: CodingValues, untold: Untold): boolean {
  return unfinished_turns.slice(untold.turn).some(failedAtModel);
}

/** The first is the whole truth, and each after it holds back more of what may have been refused. */
export function* briefings(values: CodingValues, untold: Untold): Generator<Briefing, void> {
  const { messages, unfinished_turns: endings = [] } = values;
  const since = { messages: messages.slice(untold.message), endings: endings.slice(untold.turn) };
  const rest = { ...since, maxCharacters: MAX_CHARACTERS.untold };
  yield { afresh: false, notes: since.endings.length > 0 ? [`${UNTOLD}\n${recap(rest)}`] : [] };

  const suspects = suspectMessages(values);
  const isSuspect = (message: Message): boolean => suspects.has(message);
  if (since.messages.some(isSuspect)) {
    yield {
      afresh: false,
      notes: [`${UNTOLD}\n${recap({ ...rest, withholds: isSuspect })}`],
      notice: "The model's provider refused an earlier message again, so the model was not shown that message.",
    };
  }
  if (messages.length === 0) return;
  const afresh = (maxCharacters: number, withholds: (message: Message) => boolean, from: string): Briefing => ({
    afresh: true,
    notes: [`${AFRESH}\n${recap({ messages, endings, maxCharacters, withholds })}`],
    notice: `The model's history could not be used, so it went on from ${from}. The thread and its files are whole.`,
  });
  yield afresh(MAX_CHARACTERS.whole, (message) => message.type !== "human" && isSuspect(message), "a shortened record");
  yield afresh(
    MAX_CHARACTERS.least,
    (message) => message.type !== "human" || isSuspect(message),
    "your latest messages",
  );
}
