import { only } from "../db/database.js";
import { reach } from "../lifecycle/fault-points.js";
import type { Log } from "../lifecycle/log.js";
import { Loop } from "../lifecycle/loop.js";
import type { StoreBinding } from "./binding.js";
import { isPackKey, PACK_COLUMNS, PACK_PREFIX, type Pack, type Storage } from "./packs.js";
import type { StoredObject } from "./stores/store.js";

export interface Tally {
  objects: number;
  bytes: number;
}

export interface CollectionReport {
  dry_run: boolean;
  /** Packs that nothing needed any more. In a dry run, those that would be deleted. */
  deleted: Tally;
  /** Objects with no row, which an upload that outlived its attempt leaves. */
  orphans: Tally;
  /** Unused packs that stay until `deleteAfterSeconds` has passed. */
  waiting: Tally;
  kept: Tally;
}

export interface CollectorOptions {
  storage: Storage;
  binding: StoreBinding;
  sweepIntervalSeconds: number;
  log: Log;
}

const BATCH = 500;
/** A write that a store began this long ago and has not finished never will be. */
const ABANDONED_WRITE_MS = 10 * 60_000;

/** A run's lease lasts while it is running, and a reader's until it expires. */
const LEASE_HOLDS = `coalesce(lease.expires_at > now(),
  EXISTS (SELECT FROM tidemark.runs WHERE run_id = lease.holder AND status = 'running'))`;
const UNUSED = `state = 'live'
  AND NOT EXISTS (SELECT FROM tidemark.checkpoint_packs used WHERE used.pack_id = packs.pack_id)
  AND NOT EXISTS (SELECT FROM tidemark.pack_leases lease WHERE lease.pack_id = packs.pack_id AND ${LEASE_HOLDS})`;

function add(tally: Tally, objects: { size: number }[]): void {
  tally.objects += objects.length;
  for (const { size } of objects) tally.bytes += size;
}

/** Deletes the objects that nothing needs: the row is condemned first, then the object goes, then the row. */
export class Collector {
  readonly #candidates = new Set<number>();
  readonly #loops: Loop[];

  constructor(private readonly options: CollectorOptions) {
    const { log, sweepIntervalSeconds } = options;
    this.#loops = [
      new Loop("collect", 1000, log, (signal) => this.#collectCandidates(signal)),
      new Loop("sweep", sweepIntervalSeconds * 1000, log, async (signal) => void (await this.sweep({ signal }))),
    ];
  }

  start(): void {
    for (const loop of this.#loops) loop.start();
  }

  async stop(): Promise<void> {
    await Promise.all(this.#loops.map((loop) => loop.stop()));
  }

  /** The delay is kept in the database, so that a `gc` run with no configuration cannot cut it short. */
  async setDelay(seconds: number): Promise<void> {
    await this.options.storage.db.query("UPDATE tidemark.installation SET delete_after_seconds = $1", [seconds]);
  }

  /** Has these packs looked at soon. It is only a short cut: the sweep finds them too. */
  consider(packIds: readonly number[]): void {
    for (const packId of packIds) this.#candidates.add(packId);
  }

  /** One pass over everything. Any number of processes may sweep at once, beside any number of runs. */
  async sweep({ dryRun = false, signal }: { dryRun?: boolean; signal?: AbortSignal } = {}): Promise<CollectionReport> {
    const { storage, binding } = this.options;
    await binding.check();
    const deleteAfterSeconds = await this.#delay();
    const deleted = { objects: 0, bytes: 0 };
    if (!dryRun) {
      await storage.db.query(`DELETE FROM tidemark.pack_leases lease WHERE NOT ${LEASE_HOLDS}`);
      await this.#condemn(null, signal);
      await this.#deleteCondemned(deleted, signal);
      await storage.store.sweep?.(new Date(Date.now() - ABANDONED_WRITE_MS));
    }
    const orphans = await this.#orphans(dryRun, deleteAfterSeconds, signal);
    const rows = await storage.db.query<Tally & { fate: string }>(
      `SELECT CASE
           WHEN state = 'live' AND NOT (${UNUSED}) THEN 'kept'
           WHEN $2 AND coalesce(condemned_at, now()) <= now() - make_interval(secs => $1) THEN 'due'
           ELSE 'waiting'
         END AS fate, count(*) AS objects, sum(size) AS bytes
       FROM tidemark.packs GROUP BY 1`,
      [deleteAfterSeconds, dryRun],
    );
    const tally = (fate: string): Tally => {
      const { objects = 0, bytes = 0 } = rows.find((row) => row.fate === fate) ?? {};
      return { objects, bytes };
    };
    return {
      dry_run: dryRun,
      deleted: dryRun ? tally("due") : deleted,
      orphans,
      waiting: tally("waiting"),
      kept: tally("kept"),
    };
  }

  async #delay(): Promise<number> {
    const sql = "SELECT delete_after_seconds AS seconds FROM tidemark.installation";
    return only(await this.options.storage.db.query<{ seconds: number }>(sql)).seconds;
  }

  async #collectCandidates(signal: AbortSignal): Promise<void> {
    if (this.#candidates.size === 0) return;
    const packIds = [...this.#candidates];
    this.#candidates.clear();
    if ((await this.#condemn(packIds, signal)) === 0) return;
    await this.options.binding.check();
    await this.#deleteCondemned({ objects: 0, bytes: 0 }, signal);
  }

  async #condemn(among: number[] | null, signal?: AbortSignal): Promise<number> {
    let total = 0;
    for (let more = true; more && !signal?.aborted; ) {
      total += await this.options.storage.db.transaction(async (tx) => {
        const locked = await tx.query<{ pack_id: number }>(
          `SELECT pack_id FROM tidemark.packs WHERE ($1::bigint[] IS NULL OR pack_id = ANY($1)) AND ${UNUSED}
           LIMIT ${BATCH} FOR UPDATE SKIP LOCKED`,
          [among],
        );
        more = locked.length === BATCH;
        if (locked.length === 0) return 0;
        await reach("collect.locked");
        // A second statement sees the leases and checkpoints that committed while the first took its locks.
        const condemned = await tx.query<{ count: number }>(
          `WITH condemned AS (
             UPDATE tidemark.packs SET state = 'deleting', condemned_at = now()
             WHERE pack_id = ANY($1::bigint[]) AND ${UNUSED} RETURNING 1
           ) SELECT count(*) FROM condemned`,
          [locked.map((row) => row.pack_id)],
        );
        return only(condemned).count;
      });
    }
    return total;
  }

  async #deleteCondemned(tally: Tally, signal?: AbortSignal): Promise<void> {
    const { db, store } = this.options.storage;
    while (!signal?.aborted) {
      const due = await db.query<Pack>(
        `SELECT ${PACK_COLUMNS} FROM tidemark.packs
         WHERE state = 'deleting' AND condemned_at <= now() - make_interval(secs => $1) LIMIT ${BATCH}`,
        [await this.#delay()],
      );
      if (due.length === 0) return;
      await reach("collect.condemned");
      await store.delete(due.map((pack) => pack.key));
      await reach("collect.deleted");
      await db.query("DELETE FROM tidemark.packs WHERE pack_id = ANY($1::bigint[])", [due.map((pack) => pack.packId)]);
      add(tally, due);
    }
  }

  /** A row is written before its object and keys are never reused, so a listed object with no row is garbage. */
  async #orphans(dryRun: boolean, deleteAfterSeconds: number, signal?: AbortSignal): Promise<Tally> {
    const { storage } = this.options;
    const tally = { objects: 0, bytes: 0 };
    const settle = async (objects: StoredObject[]): Promise<void> => {
      const rows = await storage.db.query<{ key: string }>(
        "SELECT key FROM tidemark.packs WHERE key = ANY($1::text[])",
        [objects.map((object) => object.key)],
      );
      const known = new Set(rows.map((row) => row.key));
      const orphans = objects.filter((object) => !known.has(object.key));
      if (!dryRun && orphans.length > 0) await storage.store.delete(orphans.map((object) => object.key));
      add(tally, orphans);
    };
    const cutoff = deleteAfterSeconds > 0 ? Date.now() - deleteAfterSeconds * 1000 : Number.POSITIVE_INFINITY;
    const batch: StoredObject[] = [];
    for await (const object of storage.store.list(PACK_PREFIX)) {
      if (signal?.aborted) break;
      if (isPackKey(object.key) && object.modified.getTime() <= cutoff) batch.push(object);
      if (batch.length === BATCH) await settle(batch.splice(0));
    }
    await settle(batch);
    return tally;
  }
}
