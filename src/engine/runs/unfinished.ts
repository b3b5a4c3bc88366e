// Puts a run that did not succeed into its thread's state, when no attempt was there to do so. The thread is locked.
import { randomUUID } from "node:crypto";
import { compress, compressedBody } from "../../platform/db/compression.js";
import { only, type Queryable, type Transaction } from "../../platform/db/database.js";
import { DocumentReader, DocumentWriter, type NewParts } from "../../platform/db/documents.js";
import { CheckpointDamaged, TidemarkError } from "../../platform/errors.js";
import { packsOf } from "../../storage/checkpoints/packs.js";
import {
  type Checkpoint,
  type CheckpointState,
  findCheckpoint,
  insertCheckpoint,
  type StoredFiles,
} from "../../storage/checkpoints/rows.js";
import { searchableValues } from "../threads/searchable-values.js";
import type { Agent, UnfinishedRun } from "./agent.js";
import { advanceTo, type Run, selectRuns, UNFINISHED, waitsForAnswer } from "./rows.js";

/** A checkpoint's files, for another checkpoint to share. */
export async function filesOf(db: Queryable, checkpoint: Checkpoint | undefined): Promise<StoredFiles | undefined> {
  if (!checkpoint?.snapshots) return undefined;
  const packIds = (await packsOf(db, checkpoint.checkpointId)).map(({ packId }) => packId);
  return { snapshots: checkpoint.snapshots, packIds, uploadedIds: [] };
}

/** Stores the parts of the state that has the run in it. `undefined` if that cannot be made, as from a damaged one. */
async function amend(
  tx: Transaction,
  agent: Agent | undefined,
  { thread_id: threadId, run_id: runId, request, status, error, checkpoint_id }: Run,
  from: Checkpoint | undefined,
): Promise<{ root: string; searchable: string } | undefined> {
  if (!agent?.recordUnfinished || (from && from.format !== agent.format)) return undefined;
  const writer = new DocumentWriter();
  const reader = new DocumentReader(tx, threadId, { onFetched: (digests) => writer.knows(digests) });
  const run = { runId, request, status: status as UnfinishedRun["status"], error, inputTaken: checkpoint_id !== null };
  let state: CheckpointState;
  try {
    state = agent.recordUnfinished(run, from && (await reader.read<CheckpointState>(from.state)), from);
  } catch (problem) {
    // The run must end all the same. Its input is invalid if it was accepted for another kind of agent of this name.
    const invalid = problem instanceof TidemarkError && problem.kind === "invalid";
    if (invalid || problem instanceof CheckpointDamaged) return undefined;
    throw problem;
  }
  const parts: NewParts = new Map();
  const root = writer.encode(state, parts);
  await tx.query(
    `INSERT INTO tidemark.parts (thread_id, digest, body)
     SELECT $1, digest, ${compressedBody("body")} FROM unnest($2::text[], $3::text[]) AS part (digest, body)
     ON CONFLICT DO NOTHING`,
    [threadId, [...parts.keys()], [...parts.values()].map(compress)],
  );
  return { root, searchable: searchableValues(state.values) };
}

/** Makes a run's last step its outcome, unless its attempt has stored one. `run` has its final status and error. */
export async function closeLastStep(tx: Transaction, agent: Agent | undefined, run: Run): Promise<void> {
  const step = await findCheckpoint(tx, run.thread_id, run.checkpoint_id);
  if (step?.kind !== "step") return;
  const amended = await amend(tx, agent, run, step);
  await tx.query(
    `UPDATE tidemark.checkpoints SET kind = 'partial', state = coalesce($3, state)
     WHERE thread_id = $1 AND checkpoint_id = $2`,
    [step.threadId, step.checkpointId, amended ? Buffer.from(amended.root) : null],
  );
  if (amended) await advanceTo(tx, step, amended.searchable);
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
    const { run_id: runId, owner, attempt } = run;
    const agent = agents.get(run.graph_id);
    // Another replica may have the agent.
    if (!agent) continue;
    const { parentId, eventSeq } = only(
      await tx.query<{ parentId: string | null; eventSeq: number }>(
        `WITH heard AS (UPDATE tidemark.runs SET unheard = false WHERE run_id = $2)
         SELECT head_id AS "parentId", last_seq AS "eventSeq" FROM tidemark.threads WHERE thread_id = $1`,
        [threadId, runId],
      ),
    );
    const head = await findCheckpoint(tx, threadId, parentId);
    const amended = await amend(tx, agent, run, head);
    if (!amended) continue;
    const checkpoint = { checkpointId: randomUUID(), threadId, runId, kind: "partial" as const };
    const contents = { format: agent.format, state: amended.root, files: await filesOf(tx, head) };
    await insertCheckpoint(tx, { ...checkpoint, ...contents, owner, parentId, attempt, eventSeq });
    await advanceTo(tx, checkpoint, amended.searchable);
  }
}
