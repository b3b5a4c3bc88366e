import type { Hold, HoldReason } from "../../client/wire/storage.js";
import { only, type Queryable } from "../../platform/db/database.js";

const CAUSES: Record<HoldReason, string> = {
  shared: "another copy of this database, such as a staging clone, has used it too",
  moved: "this database has been copied or moved, as by a clone, a restore or a failover, and the original may need it",
};

export function describeHold(reason: HoldReason, since: Date): Hold {
  const message =
    `Nothing is deleted from the checkpoint store, because ${CAUSES[reason]}. Stop any other copy, or give it a store ` +
    "of its own with `tidemark move`. Then run `tidemark adopt` on the database that keeps this store.";
  return { reason, since: since.toISOString(), message };
}

/** The hold that a server or a command has recorded. */
export async function recordedHold(db: Queryable): Promise<Hold | null> {
  const { reason, since } = only(
    await db.query<{ reason: HoldReason | null; since: Date }>(
      "SELECT hold_reason AS reason, held_at AS since FROM tidemark.installation",
    ),
  );
  return reason && describeHold(reason, since);
}
