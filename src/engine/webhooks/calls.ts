// The rows of the webhook calls that are owed.
import type { Queryable } from "../../platform/db/database.js";
import { fromBytes, toBytes } from "../../platform/db/lossless.js";
import type { JsonObject } from "../../platform/json.js";
import { ownerOf, type User } from "../../platform/principal.js";
import { findRun, type Run } from "../runs/rows.js";

export interface CallContent {
  address: string;
  /** Who started the run, on a server with accounts. */
  user?: User;
  /** The state whose values are sent. */
  checkpointId: string | null;
  payload: JsonObject;
}

export interface Call extends CallContent {
  run_id: string;
  thread_id: string;
  /** The thread's. */
  owner: string;
  /** Counts the one in progress. It also tells this taking of the call from a later one. */
  tries: number;
  /** The run's values as they were put by, if the call has been given up before. */
  run_values: Uint8Array | null;
}

export async function addCall(tx: Queryable, { run_id, thread_id, owner }: Run, content: CallContent): Promise<void> {
  const sql = "INSERT INTO tidemark.webhook_calls (run_id, thread_id, owner, content) VALUES ($1, $2, $3, $4)";
  await tx.query(sql, [run_id, thread_id, owner, toBytes(content)]);
}

/** The owner for whom the run was started. Only they may see the call. */
export function senderOf({ user, owner }: Call): string {
  return user ? ownerOf(user) : owner;
}

/** A call that was stored with only its user's name. */
async function withUser(db: Queryable, call: Call): Promise<Call> {
  if (call.user || call.payload.started_by === undefined) return call;
  return { ...call, user: (await findRun(db, call.run_id))?.request.user };
}

/** Those that are not settled within `leaseSeconds` come due again, for any replica. */
export async function takeCalls(db: Queryable, count: number, leaseSeconds: number): Promise<Call[]> {
  const rows = await db.query<Omit<Call, keyof CallContent> & { content: Uint8Array }>(
    `UPDATE tidemark.webhook_calls SET tries = tries + 1, due_at = now() + make_interval(secs => $2)
     WHERE run_id = ANY(ARRAY(
       SELECT run_id FROM tidemark.webhook_calls WHERE due_at <= now() ORDER BY due_at LIMIT $1 FOR UPDATE SKIP LOCKED))
     RETURNING run_id, thread_id, owner, tries, content, run_values`,
    [count, leaseSeconds],
  );
  return Promise.all(rows.map(({ content, ...row }) => withUser(db, { ...row, ...fromBytes<CallContent>(content) })));
}

/** `tries` is how many now count against the limit. */
export async function postponeCall(db: Queryable, call: Call, seconds: number, tries = call.tries): Promise<void> {
  await db.query(
    `UPDATE tidemark.webhook_calls SET due_at = now() + make_interval(secs => $3), tries = $4
     WHERE run_id = $1 AND tries = $2 AND due_at IS NOT NULL`,
    [call.run_id, call.tries, seconds, tries],
  );
}

export async function removeCall(db: Queryable, { run_id }: Call): Promise<void> {
  await db.query("DELETE FROM tidemark.webhook_calls WHERE run_id = $1", [run_id]);
}

/** For a deleted run. A call that is owed is still made, without the run's text. One that was given up goes. */
export async function forgetRun(tx: Queryable, { run_id, request }: Run): Promise<void> {
  if (!request.webhook) return;
  await tx.query("DELETE FROM tidemark.webhook_calls WHERE run_id = $1 AND given_up_at IS NOT NULL", [run_id]);
  const sql = "SELECT content FROM tidemark.webhook_calls WHERE run_id = $1";
  const [owed] = await tx.query<{ content: Uint8Array }>(sql, [run_id]);
  if (!owed) return;
  const content = fromBytes<CallContent>(owed.content);
  const payload = { ...content.payload, kwargs: {}, error: undefined };
  await tx.query("UPDATE tidemark.webhook_calls SET content = $2 WHERE run_id = $1", [
    run_id,
    toBytes({ ...content, payload }),
  ]);
}
