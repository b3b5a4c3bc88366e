// The server's own record of the runs that no caller asked for. Nothing in a request can add to it or change it.
import { only, type Page, prepared, type Queryable } from "../../platform/db/database.js";
import { inOrder, type Listing, openListing } from "../../platform/db/listing.js";
import { RUN_BYTES } from "../runs/row-size.js";
import { type Run, selectRunRows, toRun, UNFINISHED } from "../runs/rows.js";

export interface Unattended {
  cron_id: string | null;
  /** The product that the run is confined to. */
  product_id: string | null;
  scheduled_for: Date | null;
}

/** Call it in the transaction that admits the run, so that no attempt can start without it. */
export async function markUnattended(tx: Queryable, runId: string, origin: Partial<Unattended>): Promise<void> {
  const { cron_id = null, product_id = null, scheduled_for = null } = origin;
  await tx.query(
    prepared(
      "INSERT INTO tidemark.unattended_runs (run_id, cron_id, product_id, scheduled_for) VALUES ($1, $2, $3, $4)",
    ),
    [runId, cron_id, product_id, scheduled_for],
  );
}

export async function findUnattended(db: Queryable, runId: string): Promise<Unattended | undefined> {
  const sql = "SELECT cron_id, product_id, scheduled_for FROM tidemark.unattended_runs WHERE run_id = $1";
  return (await db.query<Unattended>(sql, [runId]))[0];
}

/** SQL for the product that a row of `runs` belongs to: that of the routine or task for which its thread was made. */
export const PRODUCT_OF_RUN = `(SELECT product_id FROM tidemark.runs sibling JOIN tidemark.unattended_runs USING (run_id)
  WHERE sibling.thread_id = runs.thread_id AND product_id IS NOT NULL LIMIT 1)`;

export async function countUnfinished(db: Queryable, cronId: string): Promise<number> {
  const sql = `SELECT count(*) FROM tidemark.unattended_runs JOIN tidemark.runs USING (run_id)
    WHERE cron_id = $1 AND ${UNFINISHED}`;
  return only(await db.query<{ count: number }>(prepared(sql), [cronId])).count;
}

/** Newest first. */
export function runsOfCron(db: Queryable, cronId: string, page: Page): Promise<Listing<Run>> {
  const sql = `SELECT run_id AS key, ${RUN_BYTES} AS bytes FROM tidemark.runs JOIN (
      SELECT run_id, position AS place FROM tidemark.unattended_runs WHERE cron_id = $1
      ORDER BY position DESC LIMIT $2 OFFSET $3
    ) AS started USING (run_id) ORDER BY place DESC`;
  return openListing(page, {
    find: ({ limit, offset }) => db.query(sql, [cronId, limit, offset]),
    async *read(keys) {
      const rows = await selectRunRows(db, "run_id = ANY($1::uuid[])", [keys]);
      for (const row of inOrder(keys, rows, "run_id")) yield toRun(row);
    },
  });
}
