// Puts a run that did not succeed into its thread's state, when no attempt was there to do so. The thread is locked.
import { randomUUID } from "node:crypto";
import { only, type Transaction } from "../../platform/db/database.js";
import { DocumentReader, DocumentWriter } from "../../platform/db/documents.js";
import { CheckpointDamaged, TidemarkError } from "../../platform/errors.js";
import { filesOf } from "../../storage/checkpoints/files.js";
import { type Checkpoint, type CheckpointState, findCheckpoint } from "../../storage/checkpoints/rows.js";
import type { Agent, UnfinishedRun } from "./agent.js";
import { Batch } from "./batch.js";
import { type Run, selectRuns, UNFINISHED, waitsForAnswer } from "./rows.js";

/**
 * Stores the state that has the run in it as the thread's head: in place of `from` if that is to be `replaced`, and
 * otherwise after it, with its files. False if that state cannot be made, as from a damaged one.
 */
async function amend(
  tx: Transaction,
  agent: Agent | undefined,
  { thread_id: threadId, run_id: runId, attempt, request, status, error, checkpoint_id }: Run,
  { from, replaced = false }: { from: Checkpoint | undefined; replaced?: boolean },
): Promise<boolean> {
  if (!agent?.recordUnfinished || (from && from.format !== agent.format)) return false;
  const encoder = new DocumentWriter();
  const reader = new DocumentReader(tx, threadId, { onFetched: (digests) => encoder.knows(digests) });
  const run = { runId, request, status: status as UnfinishedRun["status"], error, inputTaken: checkpoint_id !== null };
  let state: CheckpointState;
  try {
    state = agent.recordUnfinished(run, from && (await reader.read<CheckpointState>(from.state)), from);
  } catch (problem) {
    // The run must end all the same. Its input is invalid if it was accepted for another kind of agent of this name.
    const invalid = problem instanceof TidemarkError && problem.kind === "invalid";
    if (invalid || problem instanceof CheckpointDamaged) return false;
    throw problem;
  }
  const { eventSeq, ...place } =
    from && replaced
      ? { checkpointId: from.checkpointId, parentId: from.parentId, eventSeq: from.eventSeq }
      : { checkpointId: randomUUID(), parentId: from?.checkpointId ?? null, files: await filesOf(tx, from) };
  const batch = new Batch();
  batch.addCheckpoint(batch.encode(encoder, { ...state, ...place }, { kind: "partial", eventSeq }));
  await batch.store(tx, { threadId, runId, attempt, format: agent.format }, "locked");
  return true;
}

/** Makes a run's last step its outcome, unless its attempt has stored one. `run` has its final status and error. */
export async function closeLastStep(tx: Transaction, agent: Agent | undefined, run: Run): Promise<void> {
  const step = await findCheckpoint(tx, run.thread_id, run.checkpoint_id);
  if (step?.kind !== "step" || (await amend(tx, agent, run, { from: step, replaced: true }))) return;
  const sql = "UPDATE tidemark.checkpoints SET kind = 'partial' WHERE thread_id = $1 AND checkpoint_id = $2";
  await tx.query(sql, [step.threadId, step.checkpointId]);
}

/** A message takes its place after those before it, and never in the middle of a turn or of a question. */
const UNHEARD = `thread_id = $1 AND unheard AND NOT ${waitsForAnswer("$1")} AND NOT EXISTS (
    SELECT FROM tidemark.runs other
    WHERE thread_id = $1 AND ${UNFINISHED} AND (other.position < runs.position OR attempt > 0)
  ) ORDER BY position`;

/** Gives each run that ended before it had stored its message a checkpoint: the thread's files, and that message. */
export async function takeInUnheard(
  tx: Transaction,
  agents: ReadonlyMap<string, Agent>,
  threadId: string,
): Promise<void> {
  for (const run of await selectRuns(tx, UNHEARD, [threadId])) {
    const agent = agents.get(run.graph_id);
    // Another replica may have the agent.
    if (!agent) continue;
    const { head_id } = only(
      await tx.query<{ head_id: string | null }>(
        `WITH heard AS (UPDATE tidemark.runs SET unheard = false WHERE run_id = $2)
         SELECT head_id FROM tidemark.threads WHERE thread_id = $1`,
        [threadId, run.run_id],
      ),
    );
    await amend(tx, agent, run, { from: await findCheckpoint(tx, threadId, head_id) });
  }
}
