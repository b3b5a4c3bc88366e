// How a conversation shows the turns that did not succeed.
import type { UnfinishedTurn } from "../../../client/wire/values.js";
import type { UnfinishedRun } from "../../../engine/runs/agent.js";
import type { CodingValues, Message } from "./values.js";

/** `sent` is the run's own messages, which are added unless the values have them. */
export function withUnfinishedTurn(values: CodingValues, run: UnfinishedRun, sent: Message[]): CodingValues {
  const messages = run.inputTaken ? values.messages : [...values.messages, ...sent];
  const turn: UnfinishedTurn = {
    run_id: run.runId,
    status: run.status,
    error: run.error,
    message_ids: sent.map(({ id }) => id),
    after_message_id: messages.at(-1)?.id ?? null,
  };
  return { ...values, messages, unfinished_turns: [...(values.unfinished_turns ?? []), turn] };
}

export function failedAtModel({ error }: UnfinishedTurn): boolean {
  return error?.error === "ModelError";
}

/** The messages of the turns that failed at the model, in which there may be something that it will never take. */
export function suspectMessages({ messages, unfinished_turns = [] }: CodingValues): Set<Message> {
  const suspects = new Set<Message>();
  for (const { message_ids, after_message_id } of unfinished_turns.filter(failedAtModel)) {
    const end = messages.findLastIndex(({ id }) => id === after_message_id) + 1;
    const lastSent = messages.slice(0, end).findLastIndex(({ type }) => type === "human");
    const start = Math.max(0, lastSent - Math.max(0, message_ids.length - 1));
    for (const message of messages.slice(start, end)) suspects.add(message);
  }
  return suspects;
}

/** For the model. */
export function describeEnding({ status, error }: UnfinishedTurn): string {
  if (status === "interrupted") return "The user stopped the turn here.";
  return `The turn ${status === "timeout" ? "timed out" : "failed"} here, with ${error?.error}: ${error?.message.slice(0, 1000)}`;
}
