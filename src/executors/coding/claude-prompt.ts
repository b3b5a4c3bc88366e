import type { SDKUserMessage } from "@anthropic-ai/claude-agent-sdk";
import type { Turn } from "./harness.js";

type Block = Exclude<SDKUserMessage["message"]["content"], string>[number];

function reminder(text: string): string {
  return `<system-reminder>${text}</system-reminder>`;
}

export const CUT_OFF: string = reminder(
  "The previous attempt at this turn was cut off. The files and this conversation have been restored to the last " +
    "completed step, and background processes are gone. Anything begun after that step was undone in the workspace, " +
    "but may already have had effects outside it. Continue the task.",
);

export const ANSWERED: string = reminder(
  "The turn waited for the user's decision on tool calls, and now goes on. Background processes from before are gone. " +
    "Calls that were put off, a subagent's too, are made next in your name, once each. A subagent that reached such a " +
    "call stopped there, so see to the rest of its task.",
);

export function userMessage(...parts: (string | Block)[]): SDKUserMessage {
  const content = parts.map((part): Block => (typeof part === "string" ? { type: "text", text: part } : part));
  return { type: "user", parent_tool_use_id: null, message: { role: "user", content } };
}

/** The run's message, after what the model should know beside it. */
export function openingMessage({ attempt, prompt, sessionState, attachments, notices }: Turn): SDKUserMessage {
  // Escaping the bracket keeps the JSON the same, and keeps its text from closing the reminder.
  const state = JSON.stringify(sessionState)?.replaceAll("<", "\\u003c");
  const paths = attachments.map(({ path }) => path).join(", ");
  const images = attachments.flatMap(({ imageType, bytes }): Block[] =>
    imageType
      ? [{ type: "image", source: { type: "base64", media_type: imageType, data: bytes.toString("base64") } }]
      : [],
  );
  return userMessage(
    ...notices.map(reminder),
    ...(state ? [reminder(`The application's session state is: ${state}`)] : []),
    ...(paths ? [reminder(`The user attached these files: ${paths}`)] : []),
    ...(attempt.number > 1 ? [CUT_OFF] : []),
    ...images,
    prompt.trim() === "" ? "See the attached files." : prompt,
  );
}
