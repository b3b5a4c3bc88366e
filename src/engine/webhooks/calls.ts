// A webhook call, as the outbox holds it.

import type { Queryable } from "../../platform/db/database.js";
import { fromBytes, toBytes } from "../../platform/db/lossless.js";
import type { JsonObject } from "../../platform/json.js";
import { ownerOf, type User } from "../../platform/principal.js";
import type { Claim } from "../outbox/rows.js";
import { findRun, type Run } from "../runs/rows.js";

export const WEBHOOK = "webhook";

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
  /** The run's values as they were put by, if the call has been given up before. */
  kept: Uint8Array | null;
}

/** The owner for whom the run was started. Only they may see the call. */
export function senderOf({ user, owner }: Call): string {
  return user ? ownerOf(user) : owner;
}

export async function callOf(db: Queryable, { id, thread_id, owner, content, kept }: Claim): Promise<Call> {
  if (thread_id === null || owner === null || !content) throw new Error(`The webhook call of run ${id} is incomplete.`);
  const call = { run_id: id, thread_id, owner, kept, ...fromBytes<CallContent>(content) };
  if (call.user || call.payload.started_by === undefined) return call;
  // It was stored with only its user's name.
  return { ...call, user: (await findRun(db, id))?.request.user };
}

/** For a deleted run. A call that is owed is still made, without the run's text. One that was given up goes. */
export async function forgetRun(tx: Queryable, { run_id, request }: Run): Promise<void> {
  if (!request.webhook) return;
  const call = `kind = '${WEBHOOK}' AND id = $1`;
  await tx.query(`DELETE FROM tidemark.outbox WHERE ${call} AND given_up_at IS NOT NULL`, [run_id]);
  const [owed] = await tx.query<{ content: Uint8Array }>(`SELECT content FROM tidemark.outbox WHERE ${call}`, [run_id]);
  if (!owed) return;
  const content = fromBytes<CallContent>(owed.content);
  const payload = { ...content.payload, kwargs: {}, error: undefined };
  await tx.query(`UPDATE tidemark.outbox SET content = $2 WHERE ${call}`, [run_id, toBytes({ ...content, payload })]);
}
