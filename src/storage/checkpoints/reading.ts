import { randomUUID } from "node:crypto";
import { CheckpointDamaged } from "../../platform/errors.js";
import { SnapshotReader } from "../snapshots/reader.js";
import type { PackSource } from "../snapshots/types.js";
import { byDigest, PACK_COLUMNS, type Pack, packSource, type Storage } from "./packs.js";
import { releaseLeases } from "./retention.js";
import { type Checkpoint, removedError, type Snapshots } from "./rows.js";
import { firstFault } from "./verify.js";

const LEASE_SECONDS = 120;
const RENEW_MS = 30_000;

export interface LeasedCheckpoint {
  snapshots: Snapshots;
  source: PackSource;
  /** Of the workspace. */
  reader: SnapshotReader;
  /** Throws if the store has lost one of the packs, which is better known before a long read than in the middle. */
  check(): Promise<void>;
  close(): Promise<void>;
}

/** Opens a checkpoint's files. Its packs are not collected until it is closed, whatever retention does. */
export async function leaseCheckpoint(
  storage: Storage,
  { checkpointId, snapshots }: Checkpoint,
): Promise<LeasedCheckpoint> {
  if (!snapshots) throw removedError(checkpointId);
  const snapshot = snapshots.workspace;
  const { db, store } = storage;
  const holder = randomUUID();
  const expiry = `now() + interval '${LEASE_SECONDS} seconds'`;
  const packs = byDigest(
    await db.query<Pack>(
      `WITH needed AS (
         SELECT packs.* FROM tidemark.checkpoint_packs JOIN tidemark.packs USING (pack_id)
         WHERE checkpoint_id = $1 AND state = 'live' FOR KEY SHARE OF packs
       ), lease AS (
         INSERT INTO tidemark.pack_leases (holder, pack_id, expires_at) SELECT $2, pack_id, ${expiry} FROM needed
       ) SELECT ${PACK_COLUMNS} FROM needed`,
      [checkpointId, holder],
    ),
  );
  // A renewal or release that fails needs no handling: there are three more tries, and a lease ends by itself.
  const renewal = setInterval(() => {
    db.query(`UPDATE tidemark.pack_leases SET expires_at = ${expiry} WHERE holder = $1`, [holder]).catch(() => {});
  }, RENEW_MS).unref();
  const close = async (): Promise<void> => {
    clearInterval(renewal);
    await releaseLeases(db, holder).catch(() => {});
  };
  if (snapshot.packs.some(({ digest }) => !packs.has(digest))) {
    await close();
    throw removedError(checkpointId);
  }
  const check = async (): Promise<void> => {
    const problem = await firstFault(
      storage,
      snapshot.packs.flatMap(({ digest }) => packs.get(digest) ?? []),
    );
    if (problem) throw new CheckpointDamaged(problem);
  };
  const source = packSource(store, packs);
  return { snapshots, source, reader: new SnapshotReader(snapshot, source), check, close };
}
