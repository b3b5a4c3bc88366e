import type { RunError, WithDates } from "../../client/wire/fields.js";
import type * as wire from "../../client/wire/operations.js";
import { PRODUCT_OF_RUN } from "../../engine/crons/unattended.js";
import type { Queryable } from "../../platform/db/database.js";
import { fromBytes } from "../../platform/db/lossless.js";
import type { Scope } from "./scope.js";

const MAX_MESSAGE_CHARACTERS = 500;

export interface Window {
  owner: Scope;
  hours: number;
  /** Leaves out the runs of every other product. */
  productId?: string | null;
}

export type FailedRun = WithDates<wire.FailedRun>;

/** The index of ended runs starts with their owner. Stepping through its owners spares a scan of every run. */
const OWNERS = `CASE WHEN $1::text IS NOT NULL THEN ARRAY[$1] ELSE ARRAY(
  WITH RECURSIVE owners(name) AS (
    SELECT min(owner) FROM tidemark.runs WHERE ended_at IS NOT NULL
    UNION ALL
    SELECT (SELECT min(owner) FROM tidemark.runs WHERE ended_at IS NOT NULL AND owner > name)
    FROM owners WHERE name IS NOT NULL
  ) TABLE owners) END`;

const ENDED = `owner = ANY(${OWNERS}) AND ended_at > now() - make_interval(hours => $2)
  AND ($3::text IS NULL OR coalesce(${PRODUCT_OF_RUN}, $3) = $3)`;

function windowValues({ owner, hours, productId = null }: Window): unknown[] {
  return [owner, hours, productId];
}

export async function countOutcomes(db: Queryable, window: Window): Promise<Record<string, number>> {
  const rows = await db.query<{ status: string; count: number }>(
    `SELECT status, count(*) FROM tidemark.runs WHERE ${ENDED} GROUP BY 1`,
    windowValues(window),
  );
  const counts = Object.fromEntries(rows.map(({ status, count }) => [status, count]));
  return { success: 0, error: 0, timeout: 0, interrupted: 0, ...counts };
}

/** Newest first. */
export async function failedRuns(db: Queryable, window: Window, limit: number): Promise<FailedRun[]> {
  const rows = await db.query<Omit<FailedRun, keyof RunError> & { error: Uint8Array }>(
    `SELECT owner, thread_id, run_id, graph_id AS agent, ${PRODUCT_OF_RUN} AS product_id, status, ended_at, error
     FROM tidemark.runs WHERE ${ENDED} AND status IN ('error', 'timeout') ORDER BY ended_at DESC LIMIT $4`,
    [...windowValues(window), limit],
  );
  return rows.map((row) => {
    const { error, message } = fromBytes<RunError>(row.error);
    return { ...row, error, message: message.slice(0, MAX_MESSAGE_CHARACTERS) };
  });
}
