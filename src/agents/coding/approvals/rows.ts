import type { ActionRequest, ApprovalRequest, Decision, Outcome } from "../../../client/wire/approvals.js";
import type { Queryable } from "../../../platform/db/database.js";
import { fromBytes, toBytes } from "../../../platform/db/lossless.js";
import type { Approval } from "./request.js";

/** One call of an answered approval. */
export interface DecidedCall {
  runId: string;
  index: number;
  action: ActionRequest;
  decision: Decision;
  outcome: Outcome;
}

interface Row {
  run_id: string;
  request: Uint8Array;
  decisions: Uint8Array;
  outcomes: Outcome[];
}

async function selectCalls(db: Queryable, where: string, values: unknown[]): Promise<DecidedCall[]> {
  const rows = await db.query<Row>(
    `SELECT run_id, request, decisions, outcomes FROM tidemark.approval_answers WHERE ${where}`,
    values,
  );
  return rows.flatMap(({ run_id: runId, request, decisions, outcomes }) => {
    const decided = fromBytes<Decision[]>(decisions);
    return fromBytes<ApprovalRequest>(request).actionRequests.map((action, index) => ({
      runId,
      index,
      action,
      decision: decided[index] as Decision,
      outcome: outcomes[index] as Outcome,
    }));
  });
}

/** The calls that this run was sent to carry out. */
export function callsOfRun(db: Queryable, runId: string): Promise<DecidedCall[]> {
  return selectCalls(db, "run_id = $1", [runId]);
}

/** The thread's calls that were started, and whose results no checkpoint holds. */
export async function callsInDoubt(db: Queryable, threadId: string): Promise<DecidedCall[]> {
  const calls = await selectCalls(db, "thread_id = $1 AND 'started' = ANY(outcomes)", [threadId]);
  return calls.filter(({ outcome }) => outcome === "started");
}

export async function setOutcome(tx: Queryable, { runId, index }: DecidedCall, outcome: Outcome): Promise<void> {
  const sql = "UPDATE tidemark.approval_answers SET outcomes[$2::int] = $3 WHERE run_id = $1";
  await tx.query(sql, [runId, index + 1, outcome]);
}

/** A rollback takes the results away, and cannot undo what the calls did outside the workspace. */
export async function doubtResults(tx: Queryable, runId: string): Promise<void> {
  const sql = "UPDATE tidemark.approval_answers SET outcomes = array_replace(outcomes, 'ran', 'started')";
  await tx.query(`${sql} WHERE run_id = $1`, [runId]);
}

function withoutWords({ action, decision, outcome }: DecidedCall): Decision {
  if (decision.type === "respond") return { type: "respond", message: "" };
  if (decision.type !== "edit") return { type: decision.type };
  // What was really run is how a repeat of a call in doubt is known, and is no less true for the run's deletion.
  const ran = !action.question && outcome !== "waiting" && outcome !== "skipped";
  return ran ? decision : { type: "edit", editedAction: { name: action.name, args: {} } };
}

/** For a deleted run. Who decided what stays on record, and what they wrote does not. */
export async function forgetWords(tx: Queryable, runId: string): Promise<void> {
  const decisions = (await callsOfRun(tx, runId)).map(withoutWords);
  await tx.query("UPDATE tidemark.approval_answers SET decisions = $2 WHERE run_id = $1", [runId, toBytes(decisions)]);
}

export async function insertAnswer(
  tx: Queryable,
  { runId, decidedBy }: { runId: string; decidedBy: string },
  { id, value }: Approval,
  decisions: Decision[],
): Promise<void> {
  await tx.query(
    `INSERT INTO tidemark.approval_answers
       (run_id, thread_id, owner, graph_id, interrupt_id, request, decisions, outcomes, requested_at, decided_by)
     SELECT run_id, thread_id, runs.owner, graph_id, $2, $3, $4, array_fill('waiting'::text, ARRAY[$5::int]),
       state_updated_at, $6
     FROM tidemark.runs JOIN tidemark.threads USING (thread_id) WHERE run_id = $1`,
    [runId, id, toBytes(value), toBytes(decisions), decisions.length, decidedBy],
  );
}

export async function markExpired(tx: Queryable, runId: string): Promise<void> {
  await tx.query("UPDATE tidemark.approval_answers SET decided_by = NULL WHERE run_id = $1", [runId]);
}

/** SQL to follow FROM: the threads that wait for an approval. Only a coding thread's checkpoints have snapshots. */
export const WAITING_THREADS = `tidemark.threads WHERE status IN ('interrupted', 'error') AND EXISTS (
  SELECT FROM tidemark.checkpoints head WHERE head.thread_id = threads.thread_id AND head.checkpoint_id = head_id
    AND head.kind = 'paused' AND head.snapshots IS NOT NULL)`;
