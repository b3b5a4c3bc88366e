import { randomUUID } from "node:crypto";
import pLimit from "p-limit";
import { CheckpointDamaged, CheckpointObjectNotFound } from "../../platform/errors.js";
import { sha256OffThread } from "../../platform/sha256.js";
import type { CheckpointStore } from "../stores/checkpoint-store.js";
import { listOrphans } from "./orphans.js";
import { digestInKey } from "./pack-keys.js";
import { PACK_COLUMNS, type Pack, type Storage } from "./packs.js";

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
  await other.put(key, bytes, await sha256OffThread(bytes));
  try {
    return (await one.head(key)) !== undefined;
  } finally {
    await other.delete([key]);
  }
}

type Source = Pick<Pack, "key" | "size">;

/**
 * Copies each pack and checks it on the way, including those that only a backup of the database still needs. Running it
 * again copies only what is missing.
 */
export async function copyObjects(storage: Storage, target: CheckpointStore): Promise<CopiedObjects> {
  const { db, store } = storage;
  const copied: CopiedObjects = { objects: 0, bytes: 0, skipped: 0 };
  const stillNeeded = async (key: string): Promise<boolean> => {
    const sql = "SELECT 1 FROM tidemark.packs JOIN tidemark.checkpoint_packs USING (pack_id) WHERE key = $1 LIMIT 1";
    return (await db.query(sql, [key])).length > 0;
  };
  const copy = async ({ key, size }: Source): Promise<void> => {
    const digest = digestInKey(key);
    if ((await target.head(key))?.size === size) return void copied.skipped++;
    const bytes = await store.get(key).catch((error) => {
      if (!(error instanceof CheckpointObjectNotFound || error instanceof CheckpointDamaged)) throw error;
    });
    if (bytes && (await sha256OffThread(bytes)) === digest) {
      await target.put(key, bytes, digest);
      copied.objects++;
      copied.bytes += size;
    } else if (await stillNeeded(key)) {
      const advice = "Run `tidemark verify --deep`, and put the object back or delete the threads that it names.";
      throw new CheckpointDamaged(`The object ${key} at ${store.location} is lost or damaged. ${advice}`);
    }
  };

  const limit = pLimit(AT_ONCE);
  const copyAll = async (objects: Source[]): Promise<void> => {
    const results = await Promise.allSettled(objects.map((object) => limit(copy, object)));
    for (const result of results) if (result.status === "rejected") throw result.reason;
  };
  for await (const orphans of listOrphans(storage)) await copyAll(orphans);
  for (let after = 0; ; ) {
    const packs = await db.query<Pack>(
      `SELECT ${PACK_COLUMNS} FROM tidemark.packs WHERE pack_id > $1 ORDER BY pack_id LIMIT ${PAGE}`,
      [after],
    );
    const last = packs.at(-1);
    if (!last) return copied;
    await copyAll(packs);
    after = last.packId;
  }
}
