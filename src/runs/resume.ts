import { isId } from "../db/ids.js";
import { TidemarkError } from "../errors.js";
import { isJsonObject } from "../json.js";
import type { Attempt } from "./executor.js";

interface Mismatch {
  reason: "empty_map" | "not_pending" | "ambiguous";
  interrupt_ids: string[];
  pending_ids: string[];
}

/** A run with `strict_resume` answered something other than what is pending. */
export class UnknownInterrupt extends TidemarkError {
  constructor(
    message: string,
    readonly details: Mismatch,
  ) {
    super("UnknownInterruptError", "conflict", `${message} Pending: ${details.pending_ids.join(", ") || "none"}.`);
  }
}

export function pendingInterrupts({ base }: Pick<Attempt, "base">): string[] {
  const interrupts = base?.state.tasks.flatMap((task) => task.interrupts) ?? [];
  return [...new Set(interrupts.flatMap(({ id }) => id ?? []))].sort();
}

/** The interrupts that a resume value names, or `undefined` if it is itself an answer. */
export function namedInterrupts(resume: unknown, pending: string[]): string[] | undefined {
  if (!isJsonObject(resume)) return undefined;
  const keys = Object.keys(resume).sort();
  return keys.every((key) => pending.includes(key) || isId(key) || /^[0-9a-f]{32}$/.test(key)) ? keys : undefined;
}

/** The pending interrupts that the run answers. Throws for a strict one whose answer does not fit them. */
export function answeredInterrupts(attempt: Pick<Attempt, "base" | "request" | "number">): string[] {
  const { command, strict_resume } = attempt.request;
  if (command?.resume === undefined || command.resume === null) return [];
  const pending_ids = pendingInterrupts(attempt);
  const named = namedInterrupts(command.resume, pending_ids);
  const refuse = (reason: Mismatch["reason"], message: string, interrupt_ids: string[] = []): never => {
    throw new UnknownInterrupt(message, { reason, interrupt_ids, pending_ids });
  };
  // A later attempt sends the answer again, after the first may have used it.
  if (strict_resume && attempt.number === 1) {
    const unknown = named?.filter((id) => !pending_ids.includes(id)) ?? [];
    if (named?.length === 0) refuse("empty_map", "The resume value names no interrupt.");
    if (unknown.length > 0) refuse("not_pending", `Interrupt ${unknown[0]} is unknown or already answered.`, unknown);
    if (!named && pending_ids.length > 1) refuse("ambiguous", "Several interrupts are pending, so answer by id.");
  }
  return named?.filter((id) => pending_ids.includes(id)) ?? pending_ids;
}
