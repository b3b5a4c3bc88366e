import type { WithDates } from "../../client/wire/fields.js";
import type * as wire from "../../client/wire/operations.js";
import { SAMPLE_DAYS } from "../../client/wire/operations.js";
import type { Queryable } from "../../platform/db/database.js";
import { IN_SCOPE, type Scope } from "./scope.js";
import { LOGICAL_BYTES } from "./storage-use.js";

export type StorageSample = WithDates<wire.StorageSample>;

/** Each owner's figures, if `condition` holds. */
function measured(condition: string): string {
  return `SELECT owner, now() AS taken_at, sum(logical)::bigint AS logical_bytes, sum(stored)::bigint AS stored_bytes FROM (
    SELECT owner, coalesce(${LOGICAL_BYTES}, 0) AS logical, 0 AS stored FROM tidemark.checkpoints WHERE snapshots IS NOT NULL
    UNION ALL SELECT owner, 0, size FROM tidemark.packs WHERE packs.stored
    UNION ALL SELECT DISTINCT owner, 0, 0 FROM tidemark.storage_samples WHERE logical_bytes + stored_bytes > 0
  ) sizes WHERE ${condition} GROUP BY owner`;
}

/** What the store held at each hour, including what has since been deleted. */
export class StorageSamples {
  constructor(private readonly db: Queryable) {}

  /** Of the replicas that call this within an hour, the first takes the sample. */
  async take(): Promise<void> {
    await this.db.query(
      `WITH turn AS (
         UPDATE tidemark.installation SET storage_sampled_at = now()
         WHERE storage_sampled_at < date_trunc('hour', now()) RETURNING 1
       ), expired AS (
         DELETE FROM tidemark.storage_samples
         WHERE EXISTS (TABLE turn) AND taken_at < now() - make_interval(days => $1)
       ) INSERT INTO tidemark.storage_samples ${measured("EXISTS (TABLE turn)")}`,
      [SAMPLE_DAYS],
    );
  }

  /** Oldest first. The last is measured now. */
  list(owner: Scope, hours: number): Promise<StorageSample[]> {
    return this.db.query<StorageSample>(
      `SELECT taken_at, sum(logical_bytes)::bigint AS logical_bytes, sum(stored_bytes)::bigint AS stored_bytes
       FROM tidemark.storage_samples
       WHERE ${IN_SCOPE} AND taken_at > now() - make_interval(hours => $2) GROUP BY taken_at
       UNION ALL
       SELECT now(), coalesce(sum(logical_bytes), 0)::bigint, coalesce(sum(stored_bytes), 0)::bigint
       FROM (${measured(IN_SCOPE)}) present ORDER BY 1`,
      [owner, hours],
    );
  }
}
