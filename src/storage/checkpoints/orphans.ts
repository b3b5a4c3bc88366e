import type { StoredObject } from "../stores/checkpoint-store.js";
import { isPackKey, PACK_PREFIX } from "./pack-keys.js";
import type { Storage } from "./packs.js";

const BATCH = 500;

/**
 * Yields the packs that have no row, in batches. A row is written before its object and keys are never reused, so this
 * database will never need them. A backup or a copy of it may.
 */
export async function* listOrphans({ db, store }: Storage, signal?: AbortSignal): AsyncGenerator<StoredObject[]> {
  const unknown = async (objects: StoredObject[]): Promise<StoredObject[]> => {
    const rows = await db.query<{ key: string }>("SELECT key FROM tidemark.packs WHERE key = ANY($1::text[])", [
      objects.map(({ key }) => key),
    ]);
    const known = new Set(rows.map(({ key }) => key));
    return objects.filter(({ key }) => !known.has(key));
  };
  const batch: StoredObject[] = [];
  for await (const object of store.list(PACK_PREFIX)) {
    if (signal?.aborted) return;
    if (isPackKey(object.key)) batch.push(object);
    if (batch.length === BATCH) yield await unknown(batch.splice(0));
  }
  yield await unknown(batch);
}
