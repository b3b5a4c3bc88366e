import { only, type Queryable } from "../../platform/db/database.js";
import { DAMAGED, IN_USE } from "../../storage/checkpoints/packs.js";
import { IN_SCOPE, type Scope } from "./scope.js";

/** How the background verification of stored objects is doing. */
export interface Verification {
  /** The most that it reads, on all replicas together. 0 when it is off. */
  bytes_per_second: number;
  interval_seconds: number;
  /** The size of the objects in use that it has read within the interval, and of those that it has yet to. */
  verified_bytes: number;
  pending_bytes: number;
  /** The objects in use that are known to be damaged or missing, and the threads that have a checkpoint with one. */
  damaged_objects: number;
  damaged_threads: number;
  /** Since the database was made: what it has read, and how often damage was undone from a cache or a working copy. */
  read_bytes: number;
  repairs: number;
}

export async function verification(db: Queryable, owner: Scope): Promise<Verification> {
  const rows = await db.query<Verification>(
    `WITH pass AS (
       SELECT coalesce(max(bytes_per_second), 0) AS bytes_per_second, coalesce(max(interval_seconds), 0) AS interval_seconds,
         coalesce(max(read_bytes), 0) AS read_bytes, coalesce(max(repairs), 0) AS repairs
       FROM tidemark.verification
     ), used AS (
       SELECT size, coalesce(verified_at >= now() - make_interval(secs => interval_seconds), false) AS verified
       FROM tidemark.packs, pass WHERE ${IN_SCOPE} AND ${IN_USE}
     ) SELECT * FROM pass, (
       SELECT coalesce(sum(size) FILTER (WHERE verified), 0) AS verified_bytes,
         coalesce(sum(size) FILTER (WHERE NOT verified), 0) AS pending_bytes FROM used
     ) progress, (
       SELECT count(DISTINCT pack_id) AS damaged_objects, count(DISTINCT checkpoint_thread_id) AS damaged_threads
       FROM tidemark.packs JOIN tidemark.checkpoint_packs USING (pack_id) WHERE ${IN_SCOPE} AND ${DAMAGED}
     ) findings`,
    [owner],
  );
  return only(rows);
}
