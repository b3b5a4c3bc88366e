// The webhook calls that were given up. Each is kept for a time, so that whoever started its run can have it sent again.

import type { GIVEN_UP_STATUSES } from "../../client/wire/webhooks.js";
import type { Database, Page, Queryable } from "../../platform/db/database.js";
import { isId } from "../../platform/db/ids.js";
import { fromBytes, toBytes, toSearchable } from "../../platform/db/lossless.js";
import { TidemarkError } from "../../platform/errors.js";
import type { Principal } from "../../platform/principal.js";
import { audit } from "../access/audit.js";
import { type Call, senderOf } from "./calls.js";

type Status = (typeof GIVEN_UP_STATUSES)[number];

interface Summary {
  webhook: string;
  assistant_id: string;
  run_status: string;
  tries: number;
  /** Why the last try failed. */
  reason: string;
}

export interface GivenUpCall extends Summary {
  run_id: string;
  thread_id: string;
  status: Status;
  given_up_at: Date;
  expires_at: Date;
}

export interface GivenUpQuery extends Page {
  status?: Status;
  thread_id?: string;
}

const STATUS = "CASE WHEN due_at IS NULL THEN 'given_up' ELSE 'sending' END";
const THREAD_METADATA = `coalesce((SELECT metadata FROM tidemark.threads
  WHERE thread_id = webhook_calls.thread_id AND owner = webhook_calls.owner), thread_metadata, '{}')`;
const DAY_SECONDS = 86_400;

/** `values` are stored with the call, since its thread may be gone by the time it is sent again. */
export async function giveUpCall(db: Queryable, call: Call, reason: string, values: unknown): Promise<void> {
  const { address, payload, tries } = call;
  const summary = { webhook: address, assistant_id: payload.assistant_id, run_status: payload.status, tries, reason };
  await db.query(
    `UPDATE tidemark.webhook_calls
     SET due_at = NULL, given_up_at = now(), summary = $3, run_values = $4, sender = $5,
       thread_metadata = ${THREAD_METADATA}
     WHERE run_id = $1 AND tries = $2`,
    [call.run_id, tries, toBytes(summary), values === undefined ? null : toBytes(values), senderOf(call)],
  );
}

export class GivenUpCalls {
  readonly #keepSeconds: number;

  constructor(
    private readonly db: Database,
    keepDays: number,
  ) {
    this.#keepSeconds = keepDays * DAY_SECONDS;
  }

  /** The most recently given up first. */
  list(principal: Principal, { status, thread_id, limit, offset }: GivenUpQuery): Promise<GivenUpCall[]> {
    const where = `($4::text IS NULL OR ${STATUS} = $4) AND ($5::uuid IS NULL OR thread_id = $5)
      ORDER BY given_up_at DESC, run_id LIMIT $6 OFFSET $7`;
    return this.#select(principal, where, [status ?? null, thread_id ?? null, limit, offset]);
  }

  async get(principal: Principal, runId: string): Promise<GivenUpCall> {
    const [call] = isId(runId) ? await this.#select(principal, "run_id = $4", [runId]) : [];
    if (call) return call;
    const message = `Run ${JSON.stringify(runId.slice(0, 100))} has no webhook that was given up. It may have been delivered, deleted or expired.`;
    throw new TidemarkError("WebhookNotFound", "not-found", message);
  }

  /** Makes a call due, with all of its tries. One that is being sent already is left to go on. */
  async reopen({ run_id }: GivenUpCall): Promise<void> {
    const sql = "UPDATE tidemark.webhook_calls SET due_at = now(), tries = 0 WHERE run_id = $1 AND due_at IS NULL";
    await this.db.query(sql, [run_id]);
  }

  async delete(principal: Principal, runId: string): Promise<void> {
    const { thread_id, run_id } = await this.get(principal, runId);
    await this.db.transaction(async (tx) => {
      await tx.query("DELETE FROM tidemark.webhook_calls WHERE run_id = $1", [run_id]);
      await audit(tx, principal, "webhook.delete", { thread_id, run_id });
    });
  }

  async deleteExpired(): Promise<void> {
    await this.db.query(
      "DELETE FROM tidemark.webhook_calls WHERE due_at IS NULL AND given_up_at <= now() - make_interval(secs => $1)",
      [this.#keepSeconds],
    );
  }

  /** `where` is SQL of ours, and its `values` begin at $4. */
  async #select({ owner, filter = {} }: Principal, where: string, values: unknown[]): Promise<GivenUpCall[]> {
    const rows = await this.db.query<Omit<GivenUpCall, keyof Summary> & { summary: Uint8Array }>(
      `SELECT run_id, thread_id, ${STATUS} AS status, given_up_at, summary,
         given_up_at + make_interval(secs => $3) AS expires_at
       FROM tidemark.webhook_calls
       WHERE coalesce(sender, owner) = $1 AND given_up_at IS NOT NULL AND ${THREAD_METADATA} @> $2::text::jsonb AND ${where}`,
      [owner, toSearchable(filter), this.#keepSeconds, ...values],
    );
    return rows.map(({ summary, ...row }) => ({ ...row, ...fromBytes<Summary>(summary) }));
  }
}
