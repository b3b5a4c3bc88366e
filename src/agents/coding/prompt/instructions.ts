// A conversation's system prompt never changes, since that would invalidate the model's earlier thinking. Instructions
// that have changed since it began are told in a reminder.

/** What a transcript holds of the instructions. */
export interface ToldInstructions {
  /** Those in its system prompt. */
  opening: string;
  /** Those that the model was told last. Absent when that is not known. */
  latest?: string | undefined;
}

export interface Instructions {
  opening: string;
  current: string;
}

export function joinInstructions(...parts: (string | false | undefined)[]): string {
  return parts.filter(Boolean).join("\n\n");
}

export function changeNotice(current: string): string {
  return current
    ? `These replace all earlier instructions from the operator, in the system prompt too. The operator's instructions are now: ${current}`
    : "The operator has withdrawn any instructions that they added, in the system prompt too. There are none now.";
}

/**
 * What to tell a harness, and what its transcript holds once it has taken a step. `resumes` is for a turn that goes on
 * with no new message: that can reach a step before it has read its notices, so the next message tells them again.
 */
export function briefOnInstructions(
  agents: string | undefined,
  runs: string | undefined,
  told: ToldInstructions | undefined,
  { begins, resumes }: { begins: boolean; resumes: boolean },
): { instructions: Instructions; notices: string[]; told: ToldInstructions } {
  const current = joinInstructions(agents, runs);
  const opening = begins ? current : (told?.opening ?? agents ?? "");
  const changed = !begins && told?.latest !== current;
  return {
    instructions: { opening, current },
    notices: changed ? [changeNotice(current)] : [],
    told: { opening, latest: changed && resumes ? undefined : current },
  };
}
