import { type CopiedObjects, copyObjects } from "../checkpoints/copy.js";
import { storeFromUrl } from "../checkpoints/stores/from-url.js";
import { copyDatabase, hasBeenUsed } from "../db/copy.js";
import type { Database } from "../db/database.js";
import { migrate } from "../db/migrate.js";
import { PostgresDatabase } from "../db/postgres.js";
import { ConfigurationError } from "../errors.js";
import { SILENT } from "../lifecycle/log.js";
import type { Teardown } from "../lifecycle/teardown.js";
import { type Backend, bindingOf } from "./backend.js";

export interface Destination {
  toDatabase?: string;
  toStore?: string;
  /** Copies the objects and changes nothing else, which is safe beside running servers. */
  copyOnly?: boolean;
}

export interface Moved {
  rows?: number;
  copied?: CopiedObjects;
}

async function openEmptyDatabase(url: string, teardown: Teardown): Promise<Database> {
  const db = await PostgresDatabase.connect({ url, poolSize: 2, log: SILENT });
  teardown.add(() => db.close());
  await migrate(db);
  if (await hasBeenUsed(db))
    throw new ConfigurationError("A server has used the database at --to-database. Give an empty one.");
  return db;
}

async function requireNoWork(db: Database): Promise<void> {
  // Only this process has the embedded database open, so whatever it shows as running is not.
  if (
    db.embedded ||
    (await db.query("SELECT 1 FROM tidemark.threads WHERE active_run IS NOT NULL LIMIT 1")).length === 0
  )
    return;
  throw new ConfigurationError("Runs are in progress. Stop every server with SIGTERM first, or pass --copy-only.");
}

/** Copies a server's data to another database, store or both, and binds the result. Nothing is deleted. */
export async function moveData(
  { db, storage, binding, dataDir }: Backend,
  to: Destination,
  teardown: Teardown,
): Promise<Moved> {
  if (to.toDatabase && !db.embedded) {
    throw new ConfigurationError(
      "--to-database moves the embedded database. Move a PostgreSQL with pg_dump, and then run `tidemark adopt`.",
    );
  }
  const hasStore = await binding.isBound();
  if (hasStore && !to.toStore) {
    throw new ConfigurationError(
      "The checkpoints need a store that every replica can reach. Add --to-store, which may be the same URL.",
    );
  }
  if (!to.copyOnly) await requireNoWork(db);
  const target = to.toDatabase ? await openEmptyDatabase(to.toDatabase, teardown) : undefined;
  const store = to.toStore && hasStore ? storeFromUrl(to.toStore, {}) : undefined;
  let copied: CopiedObjects | undefined;
  if (store) {
    teardown.add(() => store.close());
    if (store.location === storage.store.location) throw new ConfigurationError("--to-store is the store in use.");
    await Promise.all([storage.store.open(), store.open()]);
    await bindingOf(db, store, dataDir).reserve();
    copied = await copyObjects(storage, store);
  }
  if (to.copyOnly) return { copied };

  const rows = target && (await copyDatabase(db, target));
  if (store) await bindingOf(target ?? db, store, dataDir).adopt(false);
  // When the database has moved too, the old pair still works, as a way back.
  if (store && !target) await binding.release();
  return { rows, copied };
}
