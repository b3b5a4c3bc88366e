import type { Queryable } from "../../platform/db/database.js";
import { CheckpointDamaged } from "../../platform/errors.js";
import { OUTDATED, searchableValues } from "./searchable-values.js";
import { currentValues } from "./stored-state.js";

type Row = { thread_id: string };

const BATCH = 500;

/** Rewrites the searchable values that do not say what they leave out, so that searches need not read those states. */
export async function reindexValues(db: Queryable, signal: AbortSignal): Promise<void> {
  for (let after: string | undefined, more = true; more; ) {
    const threads: Row[] = await db.query<Row>(
      `SELECT thread_id FROM tidemark.threads
       WHERE searchable_values @> $1::text::jsonb AND ($2::uuid IS NULL OR thread_id > $2) ORDER BY 1 LIMIT ${BATCH}`,
      [OUTDATED, after ?? null],
    );
    for (const { thread_id } of threads) {
      if (signal.aborted) return;
      try {
        // A thread that has moved on since it was read is no longer outdated.
        await db.query(
          `UPDATE tidemark.threads SET searchable_values = $3::text::jsonb
           WHERE thread_id = $1 AND searchable_values @> $2::text::jsonb`,
          [thread_id, OUTDATED, searchableValues(await currentValues(db, thread_id))],
        );
      } catch (error) {
        // It stays as it is, and a search that needs it names it.
        if (!(error instanceof CheckpointDamaged)) throw error;
      }
    }
    after = threads.at(-1)?.thread_id;
    more = threads.length === BATCH;
  }
}
