// A physical copy of a database has the original's marker, so the two tell each other apart by what they did after the
// copy was made. Each leaves stamps in the store, and one that it has no record of is the other's.

import { randomBytes } from "node:crypto";
import type { Hold, HoldReason } from "../../client/wire/storage.js";
import { type Database, only, type Queryable } from "../../platform/db/database.js";
import { whereabouts } from "../../platform/db/whereabouts.js";
import { CheckpointStoreUnavailable } from "../../platform/errors.js";
import { reach } from "../../platform/lifecycle/fault-points.js";
import { sha256 } from "../../platform/sha256.js";
import type { CheckpointStore } from "../stores/checkpoint-store.js";
import { describeHold, recordedHold } from "./hold.js";

const STAMP_PREFIX = "stamps/";
/** A record outlives its object by this many stamps, so that a stalled replica's late write is still recognised. */
const REMEMBERED_STAMPS = 10_000;
const REMEMBERED_PLACES = 16;

export class Stamps {
  /** `enclosed` says that every copy of the database has its own copy of the store. */
  constructor(
    private readonly db: Database,
    private readonly store: CheckpointStore,
    private readonly enclosed = false,
  ) {}

  /**
   * Leaves a stamp, and then looks for another database's. Of two that do so at once, at least one sees the other.
   * A hold is recorded, and lasts until `adopt`.
   */
  async renew({ mustWrite = false } = {}): Promise<Hold | null> {
    const { db, store } = this;
    const { key, number } = await this.#record();
    await reach("stamp.recorded");
    // A full store takes no stamp, and only deleting gives it room. The last stamp is still there to be seen.
    const failure = await this.#write(key).catch((error) =>
      error instanceof CheckpointStoreUnavailable && !mustWrite ? error : Promise.reject(error),
    );
    const keys = await this.#list();
    const hold = await db.transaction(async (tx) => {
      await tx.query("SELECT FROM tidemark.installation FOR UPDATE");
      const reason = await this.#suspect(tx, keys);
      if (reason) {
        const sql = "UPDATE tidemark.installation SET hold_reason = $1, held_at = coalesce(held_at, now())";
        await tx.query(sql, [reason]);
      } else await this.#settle(tx);
      return recordedHold(tx);
    });
    if (failure) return hold;
    // The highest always stays, whichever replica prunes.
    const older = await db.query<{ key: string }>(
      "SELECT key FROM tidemark.stamps WHERE key = ANY($1::text[]) AND number < $2",
      [keys, number],
    );
    await store.delete(older.map((stamp) => stamp.key));
    return hold;
  }

  /** What `renew` would find, without writing anything. */
  async look(): Promise<Hold | null> {
    const recorded = await recordedHold(this.db);
    if (recorded) return recorded;
    const reason = await this.#suspect(this.db, await this.#list());
    return reason ? describeHold(reason, new Date()) : null;
  }

  /** Ends a hold. A copy that goes on running leaves a new stamp, and so begins another. */
  async adopt(): Promise<void> {
    const keys = await this.#list();
    await this.db.transaction(async (tx) => {
      await tx.query("UPDATE tidemark.installation SET hold_reason = NULL, held_at = NULL, database_places = '{}'");
      // Taken for our own, they alarm no replica that has listed them already, and the next stamp replaces them.
      await tx.query(
        `INSERT INTO tidemark.stamps SELECT unnest($1::text[]), stamp_count FROM tidemark.installation
         ON CONFLICT DO NOTHING`,
        [keys],
      );
    });
    await this.renew();
  }

  /** The row's lock orders the numbers as they commit, so a copy that knows a stamp knows all before it. */
  async #record(): Promise<{ key: string; number: number }> {
    const rows = await this.db.query<{ key: string; number: number }>(
      `WITH next AS (
         UPDATE tidemark.installation SET stamp_count = stamp_count + 1 RETURNING stamp_count AS number
       ), forgotten AS (
         DELETE FROM tidemark.stamps WHERE number <= (SELECT number FROM next) - ${REMEMBERED_STAMPS}
       ) INSERT INTO tidemark.stamps SELECT $1, number FROM next RETURNING key, number`,
      [STAMP_PREFIX + randomBytes(16).toString("hex")],
    );
    return only(rows);
  }

  async #write(key: string): Promise<void> {
    const body = Buffer.from(key);
    await this.store.put(key, body, sha256(body));
  }

  async #list(): Promise<string[]> {
    const keys: string[] = [];
    for await (const { key } of this.store.list(STAMP_PREFIX)) if (/^stamps\/[0-9a-f]{32}$/.test(key)) keys.push(key);
    return keys;
  }

  /** An original that has been stopped since the copy was made leaves no stamp, so the copy must notice by itself. */
  async #suspect(db: Queryable, keys: string[]): Promise<HoldReason | undefined> {
    const { startedAt, place } = await whereabouts(db);
    const { known, stayed } = only(
      await db.query<{ known: number; stayed: boolean | null }>(
        `SELECT (SELECT count(*) FROM tidemark.stamps WHERE key = ANY($1::text[])) AS known,
           database_places = '{}' OR $2 = ANY(database_places) OR database_started_at = $3::text::timestamptz AS stayed
         FROM tidemark.installation`,
        [keys, place, startedAt],
      ),
    );
    if (known < keys.length) return "shared";
    return stayed || this.enclosed ? undefined : "moved";
  }

  /** Replicas may reach one running server by several addresses, and any of them may be the first after a restart. */
  async #settle(tx: Queryable): Promise<void> {
    const { startedAt, place } = await whereabouts(tx);
    await tx.query(
      `UPDATE tidemark.installation SET database_started_at = $2::text::timestamptz,
         database_places = ($1::text || array_remove(database_places, $1::text))[:${REMEMBERED_PLACES}]`,
      [place, startedAt],
    );
  }
}
