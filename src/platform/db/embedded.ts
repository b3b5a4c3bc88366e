import { existsSync } from "node:fs";
import { open, readdir, rename, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { PGlite, type Transaction as PGliteTransaction } from "@electric-sql/pglite";
import { ConfigurationError, messageOf } from "../errors.js";
import type { Log } from "../lifecycle/log.js";
import { Loop } from "../lifecycle/loop.js";
import type { DataDisk } from "./data-disk.js";
import { type Database, DatabaseUnavailable, DiskFull, type Queryable, withCallbacks } from "./database.js";
import { Engine } from "./embedded-engine.js";

/** Starting holds up the process for about a second, so a database that keeps failing gets this long a rest. */
const RESTART_MS = 5000;

async function sync(path: string): Promise<void> {
  const handle = await open(path, "r");
  await handle.sync().finally(() => handle.close());
}

/** Builds the database beside its place and renames it, so that a crash never leaves half of one. */
async function create(directory: string): Promise<void> {
  const staging = `${directory}.new`;
  await rm(staging, { recursive: true, force: true });
  await (await PGlite.create(staging)).close();
  const paths = ["", ...(await readdir(staging, { recursive: true }))];
  while (paths.length > 0) await Promise.all(paths.splice(0, 64).map((path) => sync(join(staging, path))));
  await rename(staging, directory);
  await sync(dirname(directory));
}

function queryable(engine: Engine, target: PGlite | PGliteTransaction = engine.pglite): Queryable {
  return {
    query: async <Row>(text: string, values: readonly unknown[] = []) =>
      (await engine.guard(target.query<Row>(text, [...values]))).rows,
    script: async (text) => (await engine.guard(target.exec(text))).flatMap((result) => result.rows),
  };
}

async function firstEngine(directory: string, disk: DataDisk | undefined): Promise<Engine> {
  try {
    if (!existsSync(directory)) {
      disk?.require("new work");
      await create(directory);
    }
    return await Engine.start(directory, disk);
  } catch (error) {
    if (!(error instanceof DiskFull)) throw error;
    const message = `The database cannot start, because the disk that holds ${directory} is full. Free 200 MiB there.`;
    throw new ConfigurationError(message, { cause: error });
  }
}

/** Opens PGlite in `directory`, and again whenever it has had to stop. The caller holds the data folder's lock. */
export async function openEmbedded(directory: string, log: Log, disk?: DataDisk): Promise<Database> {
  let engine = await firstEngine(directory, disk);
  let restarting: Promise<void> | undefined;
  let restartAt = 0;
  let closed = false;

  const restart = async (): Promise<void> => {
    try {
      engine = await Engine.start(directory, disk);
      log.warn({}, "The embedded database had to stop, and has been restarted with all its data.");
    } catch (cause) {
      if (cause instanceof DatabaseUnavailable) throw cause;
      throw new DatabaseUnavailable(`The embedded database cannot restart: ${messageOf(cause)}`, { cause });
    } finally {
      restarting = undefined;
      restartAt = performance.now() + RESTART_MS;
    }
  };
  const live = async (): Promise<Engine> => {
    if (engine.failure && !closed && performance.now() >= restartAt) restarting ??= restart();
    if (restarting) await restarting;
    if (engine.failure) throw engine.failure;
    return engine;
  };
  const connection: Queryable = {
    query: async (text, values) => queryable(await live()).query(text, values),
    script: async (text) => queryable(await live()).script(text),
  };

  // PGlite has no background processes. Without this its log and its dead rows would grow for ever.
  let passes = 0;
  const upkeep = new Loop("embedded upkeep", 60_000, log, async () => {
    if (passes++ === 0) return;
    // A vacuum writes to the log, which on a full disk would use up the reserve.
    if (passes % 10 === 0 && !disk?.problem()) await connection.script("VACUUM (ANALYZE)");
    await connection.script("CHECKPOINT");
  });
  upkeep.start();

  return {
    ...connection,
    embedded: true,
    reserved: connection,
    transaction: (work) =>
      withCallbacks(async (run) => {
        const current = await live();
        return current.guard(current.pglite.transaction((tx) => run(queryable(current, tx))));
      }, work),
    requireRoom: (need) => disk?.require(need),
    // No other process can have this database open, so there is nobody to tell.
    notify: async () => {},
    listen: () => {},
    close: async () => {
      await upkeep.stop();
      closed = true;
      await restarting?.catch(() => {});
      // One that runs out of room as it closes has committed everything, and recovers at its next start.
      if (!engine.failure) await engine.pglite.close().catch((error) => engine.failure ?? Promise.reject(error));
    },
  };
}
