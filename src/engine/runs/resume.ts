import type { MultitaskStrategy } from "../../client/wire/runs.js";
import type { Queryable } from "../../platform/db/database.js";
import { DocumentReader } from "../../platform/db/documents.js";
import { isId } from "../../platform/db/ids.js";
import { TidemarkError } from "../../platform/errors.js";
import { isJsonObject } from "../../platform/json.js";
import { findBase } from "../../storage/checkpoints/rows.js";
import type { LockedThread } from "../threads/lock.js";
import type { Attempt, RunRequest } from "./agent.js";
import { selectRuns, UNFINISHED } from "./rows.js";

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
export function answeredInterrupts(attempt: Pick<Attempt, "base"> & { request: RunRequest }): string[] {
  const { command, strict_resume } = attempt.request;
  if (command?.resume === undefined || command.resume === null) return [];
  const pending_ids = pendingInterrupts(attempt);
  const named = namedInterrupts(command.resume, pending_ids);
  const refuse = (reason: Mismatch["reason"], message: string, interrupt_ids: string[] = []): never => {
    throw new UnknownInterrupt(message, { reason, interrupt_ids, pending_ids });
  };
  if (strict_resume) {
    const unknown = named?.filter((id) => !pending_ids.includes(id)) ?? [];
    if (named?.length === 0) refuse("empty_map", "The resume value names no interrupt.");
    if (unknown.length > 0) refuse("not_pending", `Interrupt ${unknown[0]} is unknown or already answered.`, unknown);
    if (!named && pending_ids.length > 1) refuse("ambiguous", "Several interrupts are pending, so answer by id.");
  }
  return named?.filter((id) => pending_ids.includes(id)) ?? pending_ids;
}

/**
 * For a run that is to replace the thread's unfinished ones. A strict answer that fits nothing is refused before they are
 * stopped, which would leave the agent in the middle of its turn.
 */
export async function refuseStrayAnswer(
  tx: Queryable,
  { threadId, headId }: LockedThread,
  request: RunRequest,
  strategy: MultitaskStrategy,
): Promise<void> {
  if (!request.strict_resume) return;
  const begun = `thread_id = $1 AND ${UNFINISHED} AND attempt > 0`;
  const [undone] = strategy === "rollback" ? await selectRuns(tx, begun, [threadId]) : [];
  const baseId = request.checkpoint_id ?? (undone ? undone.previous_head_id : headId);
  const base = baseId ? await findBase(tx, new DocumentReader(tx, threadId), threadId, baseId) : undefined;
  answeredInterrupts({ base, request });
}
