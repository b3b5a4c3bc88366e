import { closeSync, existsSync, fsyncSync, openSync } from "node:fs";
import { open, readdir, rename, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { PGlite, type Transaction as PGliteTransaction } from "@electric-sql/pglite";
import { NodeFS } from "@electric-sql/pglite/nodefs";
import { vector } from "@electric-sql/pglite-pgvector";
import type { Log } from "../lifecycle/log.js";
import { Loop } from "../lifecycle/loop.js";
import { type Database, type Queryable, withCallbacks } from "./database.js";

/** The part of Emscripten's Node file system that `SyncingFS` extends. */
interface EmscriptenNodeFS {
  stream_ops: { fsync?(stream: { nfd?: number; node: unknown }): number };
  realPath(node: unknown): string;
  tryFSOperation(operation: () => void): void;
}

/** PGlite's own file system ignores fsync, so a power cut would lose committed rows. */
class SyncingFS extends NodeFS {
  override async init(...args: Parameters<NodeFS["init"]>): ReturnType<NodeFS["init"]> {
    const { emscriptenOpts } = await super.init(...args);
    const addFsync = (module: unknown): void => {
      const files = (module as { NODEFS: EmscriptenNodeFS }).NODEFS;
      files.stream_ops.fsync = (stream) => {
        files.tryFSOperation(() => {
          // Folders have no descriptor of their own.
          const descriptor = stream.nfd ?? openSync(files.realPath(stream.node), "r");
          try {
            fsyncSync(descriptor);
          } finally {
            if (stream.nfd === undefined) closeSync(descriptor);
          }
        });
        return 0;
      };
    };
    return { emscriptenOpts: { ...emscriptenOpts, preRun: [...(emscriptenOpts.preRun ?? []), addFsync] } };
  }
}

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

function queryable(target: PGlite | PGliteTransaction): Queryable {
  return {
    query: async <Row>(text: string, values: readonly unknown[] = []) =>
      (await target.query<Row>(text, [...values])).rows,
    script: async (text) => (await target.exec(text)).flatMap((result) => result.rows),
  };
}

/** Opens PGlite in `directory`. The caller holds the data folder's lock. */
export async function openEmbedded(directory: string, log: Log): Promise<Database> {
  if (!existsSync(directory)) await create(directory);
  const startParams = PGlite.defaultStartParams.filter((parameter) => parameter !== "-F");
  startParams.push("-c", "fsync=on", "-c", "wal_sync_method=fsync");
  const pglite = await PGlite.create({ fs: new SyncingFS(directory), startParams, extensions: { vector } });

  // PGlite has no background processes. Without this its log and its dead rows would grow for ever.
  let passes = 0;
  const upkeep = new Loop("embedded upkeep", 60_000, log, async () => {
    if (passes++ === 0) return;
    if (passes % 10 === 0) await pglite.exec("VACUUM (ANALYZE)");
    await pglite.exec("CHECKPOINT");
  });
  upkeep.start();

  return {
    ...queryable(pglite),
    embedded: true,
    reserved: queryable(pglite),
    transaction: (work) => withCallbacks((run) => pglite.transaction((tx) => run(queryable(tx))), work),
    // No other process can have this database open, so there is nobody to tell.
    notify: async () => {},
    listen: () => {},
    close: async () => {
      await upkeep.stop();
      await pglite.close();
    },
  };
}
