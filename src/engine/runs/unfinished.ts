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

/** Each costs a reading and a writing of the state, in a transaction that holds up other callers. */
const CHECKPOINTS_AT_ONCE = 20;

/** The state with the run in it. Nothing if its input is invalid, as one accepted for another kind of agent may be. */
function withRun(agent: Agent, run: Run, state?: CheckpointState, from?: Checkpoint): CheckpointState | undefined {
  const { run_id: runId, request, error, checkpoint_id } = run;
  const status = run.status as UnfinishedRun["status"];
  try {
    return agent.recordUnfinished?.({ runId, request, status, error, inputTaken: checkpoint_id !== null }, state, from);
  } catch (problem) {
    if (problem instanceof TidemarkError && problem.kind === "invalid") return undefined;
    throw problem;
  }
}

/**
 * Stores the state that has the runs in it as the thread's head: in place of `from` if that is to be `replaced`, and
 * otherwise after it, with its files. False if that state cannot be made, as from a damaged one.
 */
async function amend(
  tx: Transaction,
  agent: Agent | undefined,
  runs: [Run, ...Run[]],
  { from, replaced = false }: { from: Checkpoint | undefined; replaced?: boolean },
): Promise<boolean> {
  if (!agent?.recordUnfinished || (from && from.format !== agent.format)) return false;
  const threadId = runs[0].thread_id;
  const encoder = new DocumentWriter();
  const reader = new DocumentReader(tx, threadId, { onFetched: (digests) => encoder.knows(digests) });
  let state: CheckpointState | undefined;
  try {
    state = from && (await reader.read<CheckpointState>(from.state));
  } catch (problem) {
    // The runs must end all the same.
    if (problem instanceof CheckpointDamaged) return false;
    throw problem;
  }
  const recorded: Run[] = [];
  for (const run of runs) {
    const next = withRun(agent, run, state, from);
    if (next) recorded.push(run);
    state = next ?? state;
  }
  const last = recorded.pop();
  if (!last || !state) return false;
  const { eventSeq, ...place } =
    from && replaced
      ? { checkpointId: from.checkpointId, parentId: from.parentId, eventSeq: from.eventSeq }
      : { checkpointId: randomUUID(), parentId: from?.checkpointId ?? null, files: await filesOf(tx, from) };
  const batch = new Batch();
  batch.addCheckpoint(batch.encode(encoder, { ...state, ...place }, { kind: "partial", eventSeq }));
  await batch.store(tx, { threadId, runId: last.run_id, attempt: last.attempt, format: agent.format }, "locked");
  if (recorded.length > 0) {
    const share = "UPDATE tidemark.runs SET checkpoint_id = $2 WHERE run_id = ANY($1::uuid[])";
    await tx.query(share, [recorded.map((run) => run.run_id), place.checkpointId]);
  }
  return true;
}

/** Makes a run's last step its outcome, unless its attempt has stored one. `run` has its final status and error. */
export async function closeLastStep(tx: Transaction, agent: Agent | undefined, run: Run): Promise<void> {
  const step = await findCheckpoint(tx, run.thread_id, run.checkpoint_id);
  if (step?.kind !== "step" || (await amend(tx, agent, [run], { from: step, replaced: true }))) return;
  const sql = "UPDATE tidemark.checkpoints SET kind = 'partial' WHERE thread_id = $1 AND checkpoint_id = $2";
  await tx.query(sql, [step.threadId, step.checkpointId]);
}

/** A message takes its place after those before it, and never in the middle of a turn or of a question. */
const UNHEARD = `thread_id = $1 AND unheard AND NOT ${waitsForAnswer("$1")} AND NOT EXISTS (
    SELECT FROM tidemark.runs other
    WHERE thread_id = $1 AND ${UNFINISHED} AND (other.position < runs.position OR attempt > 0)
  ) ORDER BY position`;

/** Each run by itself, unless there are too many. Then neighbours of one agent go together. */
function grouped(runs: Run[]): [Run, ...Run[]][] {
  const size = Math.ceil(runs.length / CHECKPOINTS_AT_ONCE);
  const groups: [Run, ...Run[]][] = [];
  for (const run of runs) {
    const group = groups.at(-1);
    if (group && group.length < size && group[0].graph_id === run.graph_id) group.push(run);
    else groups.push([run]);
  }
  return groups;
}

/** Gives the runs that ended before they had stored their messages checkpoints: the thread's files, and those messages. */
export async function takeInUnheard(
  tx: Transaction,
  agents: ReadonlyMap<string, Agent>,
  threadId: string,
): Promise<void> {
  for (const runs of grouped(await selectRuns(tx, UNHEARD, [threadId]))) {
    const agent = agents.get(runs[0].graph_id);
    // Another replica may have the agent.
    if (!agent) continue;
    const { head_id } = only(
      await tx.query<{ head_id: string | null }>(
        `WITH heard AS (UPDATE tidemark.runs SET unheard = false WHERE run_id = ANY($2::uuid[]))
         SELECT head_id FROM tidemark.threads WHERE thread_id = $1`,
        [threadId, runs.map((run) => run.run_id)],
      ),
    );
    await amend(tx, agent, runs, { from: await findCheckpoint(tx, threadId, head_id) });
  }
}
