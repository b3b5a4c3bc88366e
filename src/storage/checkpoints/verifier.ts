import { randomUUID } from "node:crypto";
import { messageOf } from "../../platform/errors.js";
import type { Log } from "../../platform/lifecycle/log.js";
import { Loop } from "../../platform/lifecycle/loop.js";
import { DAMAGED, IN_USE, PACK_COLUMNS, type Pack, type Storage } from "./packs.js";
import { checkPack, repairFromCache } from "./verify.js";

interface VerifierOptions {
  storage: Storage;
  log: Log;
}

const BATCH_SECONDS = 5;
const BATCH_PACKS = 200;
/** What reading a small pack counts for, so that the rate bounds the number of requests too. */
const MIN_PACK_BYTES = 64 * 1024;
/** The others go on this long after a replica died in a batch. */
const CLAIM = "interval '1 minute'";
/** Most packs of a run's steps are gone by then. */
const FIRST_READ_AFTER = "interval '1 minute'";
const DAMAGED_READ_AFTER = "interval '10 minutes'";

const INTERVAL = "(SELECT make_interval(secs => interval_seconds) FROM tidemark.verification)";

function queue(condition: string, order: string): string {
  return `(SELECT *, row_number() OVER (ORDER BY ${order}) AS place FROM tidemark.packs
    WHERE state = 'live' AND ${IN_USE} AND ${condition} ORDER BY ${order} LIMIT ${BATCH_PACKS})`;
}

/** New, old and damaged packs take turns, so that none of the three keeps the others waiting. */
const DUE = `SELECT ${PACK_COLUMNS} FROM (
    ${queue(`stored AND verified_at IS NULL AND created_at < now() - least(${INTERVAL}, ${FIRST_READ_AFTER})`, "pack_id")}
    UNION ALL ${queue(`stored AND verified_at < now() - ${INTERVAL}`, "verified_at")}
    UNION ALL ${queue(`NOT stored AND coalesce(verified_at, created_at) < now() - least(${INTERVAL}, ${DAMAGED_READ_AFTER})`, "pack_id")}
  ) due ORDER BY place, random() LIMIT ${BATCH_PACKS}`;

/**
 * Reads every pack in use again and again, slowly, to find damage while a working copy or a cache can still undo it.
 * The pace and the progress are in the database, so replicas share one pass and a restart loses nothing.
 */
export class Verifier {
  readonly #loops: Loop[];

  constructor(private readonly options: VerifierOptions) {
    const { storage, log } = options;
    this.#loops = [new Loop("verify", 1000, log, (signal) => this.#verifyBatch(signal))];
    // The replica that finds the damage need not be the one whose cache has the pack.
    if (storage.store.repair) this.#loops.push(new Loop("repair", 5000, log, () => this.#repairKnownDamage()));
  }

  /** The settings of the server that started last hold for all. A rate of 0 turns the pass off. */
  async configure(bytesPerSecond: number, intervalSeconds: number): Promise<void> {
    await this.options.storage.db.query(
      `INSERT INTO tidemark.verification AS old (bytes_per_second, interval_seconds) VALUES ($1, $2)
       ON CONFLICT (singleton) DO UPDATE SET bytes_per_second = $1, interval_seconds = $2,
         due_at = CASE WHEN old.bytes_per_second = $1 THEN old.due_at ELSE now() END`,
      [bytesPerSecond, intervalSeconds],
    );
  }

  start(): void {
    for (const loop of this.#loops) loop.start();
  }

  async stop(): Promise<void> {
    await Promise.all(this.#loops.map((loop) => loop.stop()));
  }

  async #verifyBatch(signal: AbortSignal): Promise<void> {
    const { db } = this.options.storage;
    const isTime = "bytes_per_second > 0 AND due_at <= now()";
    if ((await db.query(`SELECT 1 FROM tidemark.verification WHERE ${isTime}`)).length === 0) return;
    const packs = await db.query<Pack>(DUE);
    if (packs.length === 0) return;
    // In a store that is not mounted, everything would seem to be missing.
    await this.options.storage.binding.check();
    const claim = randomUUID();
    const [pace] = await db.query<{ rate: number; began: Date }>(
      `UPDATE tidemark.verification SET claim = $1, due_at = now() + ${CLAIM} WHERE ${isTime}
       RETURNING bytes_per_second AS rate, now() AS began`,
      [claim],
    );
    if (!pace) return;
    let [cost, read] = [0, 0];
    try {
      for (const pack of packs) {
        if (signal.aborted || cost >= pace.rate * BATCH_SECONDS) break;
        cost += Math.max(pack.size, MIN_PACK_BYTES);
        await this.#verify(pack);
        read += pack.size;
      }
    } finally {
      await db.query(
        `UPDATE tidemark.verification SET read_bytes = read_bytes + $2,
           due_at = CASE WHEN claim = $1 THEN $3::timestamptz + make_interval(secs => $4) ELSE due_at END`,
        [claim, read, pace.began, cost / pace.rate],
      );
    }
  }

  async #verify(pack: Pack): Promise<void> {
    const { storage, log } = this.options;
    const fault = await checkPack(storage, pack, true).catch(async (error) => {
      // If the store answers otherwise, the trouble is with this object, which must not hold up the rest for good.
      await storage.binding.check();
      await storage.db.query("UPDATE tidemark.packs SET stored = false WHERE pack_id = $1", [pack.packId]);
      return messageOf(error);
    });
    const inUse = await storage.db.query(
      `UPDATE tidemark.packs SET verified_at = now() WHERE pack_id = $1 AND ${IN_USE} RETURNING 1`,
      [pack.packId],
    );
    if (!fault || !pack.stored || inUse.length === 0) return;
    log.error({ key: pack.key, fault }, "A stored object is damaged. `tidemark verify` names the threads that use it.");
  }

  async #repairKnownDamage(): Promise<void> {
    const { storage } = this.options;
    const packs = await storage.db.query<Pack>(
      `SELECT ${PACK_COLUMNS} FROM tidemark.packs WHERE ${DAMAGED} ORDER BY random() LIMIT ${BATCH_PACKS}`,
    );
    if (packs.length > 0) await storage.binding.check();
    for (const pack of packs) await repairFromCache(storage, pack);
  }
}
