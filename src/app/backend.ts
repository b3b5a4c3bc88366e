import { lstatSync } from "node:fs";
import { join, resolve } from "node:path";
import type { DataDisk } from "../platform/db/data-disk.js";
import type { Database } from "../platform/db/database.js";
import { requireCurrentSchema } from "../platform/db/migrate.js";
import { PostgresDatabase } from "../platform/db/postgres.js";
import { isFull } from "../platform/disk-room.js";
import { ConfigurationError, messageOf } from "../platform/errors.js";
import type { Log } from "../platform/lifecycle/log.js";
import type { Teardown } from "../platform/lifecycle/teardown.js";
import { StoreBinding } from "../storage/checkpoints/binding.js";
import { Collector } from "../storage/checkpoints/collector.js";
import type { Maintenance } from "../storage/checkpoints/maintenance.js";
import type { Storage } from "../storage/checkpoints/packs.js";
import { verifyStorage } from "../storage/checkpoints/verify.js";
import { CachedCheckpointStore } from "../storage/stores/cache.js";
import type { CheckpointStore } from "../storage/stores/checkpoint-store.js";
import { FileCheckpointStore } from "../storage/stores/file.js";
import { storeFromUrl } from "../storage/stores/from-url.js";
import type { Settings } from "./config/schema.js";
import { type Data, type DataOptions, DEFAULT_DATA_DIR, hasEmbeddedDatabase, openData } from "./data.js";

export interface Backend {
  dataDir: string;
  disk: DataDisk;
  db: Database;
  storage: Storage;
  binding: StoreBinding;
  collector: Collector;
  maintenance: Maintenance;
}

export function refuseLocalStore(): ConfigurationError {
  return new ConfigurationError(
    "With --database-url, sandboxed agents need a checkpoint store that every replica can reach, and the default is a " +
      "folder on this host. Use the Postgres store (--checkpoint-store postgres://..., which may be the same URL) " +
      "or the S3 store (--checkpoint-store s3://bucket/prefix).",
  );
}

/** For any store but the default. A copy of the data folder takes that one along, and would share any other. */
export function bindingOf(db: Database, store: CheckpointStore, dataDir: string, enclosed = false): StoreBinding {
  return new StoreBinding(db, store, { place: db.embedded ? dataDir : "", enclosed });
}

/** Builds the store without touching it. */
export function openBackend(
  options: DataOptions,
  { cacheBytes, retrySeconds, store: configured, sweepIntervalSeconds }: Settings["checkpoints"],
  { folder, disk, db }: Data,
  log: Log,
  teardown: Teardown,
): Backend {
  const dataDir = disk.path;
  const chosen = options.checkpointStore ?? configured;
  const pool = db instanceof PostgresDatabase && chosen === options.databaseUrl ? db.pool : undefined;
  const defaultFolder = join(dataDir, "checkpoints");
  const plain =
    typeof chosen === "string"
      ? storeFromUrl(chosen, { pool })
      : (chosen ?? new FileCheckpointStore({ directory: defaultFolder }));
  if (plain !== chosen) teardown.add(() => plain.close());
  const cache = cacheBytes && folder && { directory: join(dataDir, "work", "downloads"), maxBytes: cacheBytes };
  const store = cache ? new CachedCheckpointStore(plain, cache) : plain;
  if (store instanceof CachedCheckpointStore) disk.addFolder((room) => store.evict(isFull(room)));

  // A link to a folder elsewhere is copied as a link, and so that folder is shared like any other store.
  const isLink = (): boolean => lstatSync(defaultFolder, { throwIfNoEntry: false })?.isSymbolicLink() ?? false;
  const binding = chosen
    ? bindingOf(db, store, dataDir, chosen === options.databaseUrl)
    : new StoreBinding(db, store, { enclosed: !isLink() });
  const storage = { db, store, binding, retryMs: (retrySeconds ?? Infinity) * 1000 };
  const collector = new Collector({ storage, log, sweepIntervalSeconds });
  const maintenance: Maintenance = {
    collect: (dryRun) => collector.sweep({ dryRun }),
    verify: async (deep) => ({
      ...(await verifyStorage(storage, deep)),
      warning: await binding.check().then(() => undefined, messageOf),
    }),
  };
  return { dataDir, disk, db, storage, binding, collector, maintenance };
}

/** For commands that look after a server's data without being that server. It creates and migrates nothing. */
export async function openExisting(
  options: DataOptions,
  settings: Settings["checkpoints"],
  log: Log,
  teardown: Teardown,
): Promise<Backend> {
  const dataDir = resolve(options.dataDir ?? DEFAULT_DATA_DIR);
  if (options.databaseUrl && !(options.checkpointStore ?? settings.store)) throw refuseLocalStore();
  if (!options.databaseUrl && !hasEmbeddedDatabase(options)) {
    throw new ConfigurationError(`There is no database in ${dataDir}. Pass the server's --data-dir or --database-url.`);
  }
  const backend = openBackend(options, settings, await openData(options, log, teardown), log, teardown);
  await requireCurrentSchema(backend.db);
  return backend;
}
