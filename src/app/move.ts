import { copyDatabase, hasBeenUsed } from "../platform/db/copy.js";
import type { Database } from "../platform/db/database.js";
import { migrate } from "../platform/db/migrate.js";
import { PostgresDatabase } from "../platform/db/postgres.js";
import { ConfigurationError } from "../platform/errors.js";
import { SILENT } from "../platform/lifecycle/log.js";
import type { Teardown } from "../platform/lifecycle/teardown.js";
import { areOneStore, type CopiedObjects, copyObjects } from "../storage/checkpoints/copy.js";
import { storeFromUrl } from "../storage/stores/from-url.js";
import { listReplicas } from "../workflows/operations/replicas.js";
import { type Backend, bindingOf } from "./backend.js";

export interface Destination {
  toDatabase?: string;
  toStore?: string;
  /** Copies the objects and changes nothing else, which is safe beside running servers. */
  copyOnly?: boolean;
}

interface Moved {
  rows?: number;
  copied?: CopiedObjects;
  /** The database has moved, and its store stays where it is. */
  keptStore?: boolean;
}

async function openEmptyDatabase(url: string, teardown: Teardown): Promise<Database> {
  const db = await PostgresDatabase.connect({ url, poolSize: 2, log: SILENT });
  teardown.add(() => db.close());
  if (await hasBeenUsed(db))
    throw new ConfigurationError("A server has used the database at --to-database. Give an empty one.");
  await migrate(db);
  return db;
}

/** A server that went on would write checkpoints to the old store, where nobody would look for them. */
async function requireStopped(db: Database): Promise<void> {
  // Only this process has the embedded database open, so whatever it shows as running is not.
  if (db.embedded) return;
  const live = (await listReplicas(db)).find(({ alive }) => alive);
  if (live) {
    throw new ConfigurationError(
      `A server is running on ${live.host}, or was killed a moment ago. Stop every server with SIGTERM first, or pass --copy-only.`,
    );
  }
  if ((await db.query("SELECT 1 FROM tidemark.threads WHERE active_run IS NOT NULL LIMIT 1")).length > 0) {
    throw new ConfigurationError(
      "Runs are in progress on a server that has stalled or was killed. Start a server to take them over, and stop it with SIGTERM.",
    );
  }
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
      "The checkpoints need a store that every replica can reach. Add --to-store, which may be the same URL, or the store in use.",
    );
  }
  if (!to.copyOnly) await requireStopped(db);
  const target = to.toDatabase ? await openEmptyDatabase(to.toDatabase, teardown) : undefined;
  if (!to.toStore || !hasStore) return { rows: target && (await copyDatabase(db, target)) };

  const store = storeFromUrl(to.toStore, {});
  teardown.add(() => store.close());
  await Promise.all([storage.store.open(), store.open()]);
  const keptStore = await areOneStore(storage.store, store);
  if (keptStore && !target) throw new ConfigurationError("--to-store is the store in use.");
  await (keptStore ? binding.check() : bindingOf(db, store, dataDir).reserve(binding));
  // Adopting the store below would end the hold, which is for an operator to decide.
  const hold = keptStore && (await binding.stamps.look());
  if (hold) throw new ConfigurationError(hold.message);
  const copied = keptStore ? undefined : await copyObjects(storage, store);
  if (to.copyOnly) return { copied };

  await requireStopped(db);
  const rows = target && (await copyDatabase(db, target));
  // This comes first, so that servers never accept both stores. When the database moves too, the old pair is a way back.
  if (!target) await binding.release();
  await bindingOf(target ?? db, store, dataDir).adopt(false);
  return { rows, copied, keptStore };
}
