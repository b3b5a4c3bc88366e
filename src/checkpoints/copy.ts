import { randomUUID } from "node:crypto";
import pLimit from "p-limit";
import { CheckpointDamaged, CheckpointObjectNotFound } from "../errors.js";
import { PACK_COLUMNS, type Pack, type Storage, sha256 } from "./packs.js";
import type { CheckpointStore } from "./stores/store.js";

const PAGE = 1000;
const AT_ONCE = 8;

export interface CopiedObjects {
  objects: number;
  bytes: number;
  /** Those that the other store had already. */
  skipped: number;
}

/** Locations cannot tell this, since a folder may have a link to it and a host may have two names. */
export async function areOneStore(one: CheckpointStore, other: CheckpointStore): Promise<boolean> {
  const key = `probes/${randomUUID()}`;
  const bytes = Buffer.from(key);
  await other.put(key, bytes, await sha256(bytes));
  try {
    return (await one.head(key)) !== undefined;
  } finally {
    await other.delete([key]);
  }
}

/** Copies each object that the database knows, and checks it on the way. Running it again copies only what is missing. */
export async function copyObjects({ db, store }: Storage, target: CheckpointStore): Promise<CopiedObjects> {
  const copied: CopiedObjects = { objects: 0, bytes: 0, skipped: 0 };
  const stillNeeded = async ({ packId }: Pack): Promise<boolean> =>
    (await db.query("SELECT 1 FROM tidemark.checkpoint_packs WHERE pack_id = $1 LIMIT 1", [packId])).length > 0;
  const copy = async (pack: Pack): Promise<void> => {
    const { key, size, digest } = pack;
    if ((await target.head(key))?.size === size) return void copied.skipped++;
    const bytes = await store.get(key).catch((error) => {
      if (!(error instanceof CheckpointObjectNotFound)) throw error;
    });
    if (bytes && (await sha256(bytes)) === digest) {
      await target.put(key, bytes, digest);
      copied.objects++;
      copied.bytes += size;
    } else if (await stillNeeded(pack)) {
      const advice = "Run `tidemark verify --deep`, and put the object back or delete the threads that it names.";
      throw new CheckpointDamaged(`The object ${key} at ${store.location} is lost or damaged. ${advice}`);
    }
  };

  const limit = pLimit(AT_ONCE);
  for (let after = 0; ; ) {
    const packs = await db.query<Pack>(
      `SELECT ${PACK_COLUMNS} FROM tidemark.packs WHERE state = 'live' AND pack_id > $1 ORDER BY pack_id LIMIT ${PAGE}`,
      [after],
    );
    const last = packs.at(-1);
    if (!last) return copied;
    const results = await Promise.allSettled(packs.map((pack) => limit(() => copy(pack))));
    for (const result of results) if (result.status === "rejected") throw result.reason;
    after = last.packId;
  }
}
