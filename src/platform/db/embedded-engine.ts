// PGlite, made to flush its writes and to stop dead when it cannot write. It runs in the database's own thread.
import { closeSync, fsyncSync, openSync } from "node:fs";
import { MemoryFS, PGlite } from "@electric-sql/pglite";
import { vector } from "@electric-sql/pglite-pgvector";
import { isOutOfSpace, MIB } from "../disk-room.js";
import { OUT_OF_ROOM } from "./embedded-messages.js";
import { Reserve } from "./reserve.js";

interface Stream {
  /** Folders have no descriptor of their own. */
  nfd?: number;
  node: unknown;
}

/** The parts of PGlite's Emscripten module that are used here. */
interface Module {
  NODEFS: {
    stream_ops: {
      fsync?(stream: Stream): number;
      write(stream: Stream, buffer: Uint8Array, offset: number, length: number, position: number): number;
    };
    realPath(node: unknown): string;
    tryFSOperation<T>(operation: () => T): T;
  };
  FS: { mkdirTree(path: string): void; mount(type: unknown, options: { root: string }, path: string): void };
  onAbort?(): void;
}

export interface Files {
  directory: string;
  reservePath: string | undefined;
}

/** PGlite's own file system ignores fsync, so a power cut would lose committed rows. */
function addFsync({ NODEFS: files }: Module): void {
  // Never tried again, as writes are: after a failure, a second fsync can succeed without the data.
  const once = files.tryFSOperation;
  files.stream_ops.fsync = (stream) => {
    once(() => {
      const descriptor = stream.nfd ?? openSync(files.realPath(stream.node), "r");
      try {
        fsyncSync(descriptor);
      } finally {
        if (stream.nfd === undefined) closeSync(descriptor);
      }
    });
    return 0;
  };
}

/** PostgreSQL takes a short write for a full disk, and would not let the reserve be tried. */
function finishWrites({ NODEFS: { stream_ops: streams } }: Module): void {
  const { write } = streams;
  streams.write = (stream, buffer, offset, length, position) => {
    for (let done = 0; done < length; ) done += write(stream, buffer, offset + done, length - done, position + done);
    return length;
  };
}

function findRoom({ NODEFS: files }: Module, reserve: Reserve | undefined): void {
  const { tryFSOperation } = files;
  files.tryFSOperation = (operation) =>
    tryFSOperation(() => {
      for (;;) {
        try {
          return operation();
        } catch (error) {
          if (!isOutOfSpace(error)) throw error;
          if (!reserve?.release(MIB)) process.exit(OUT_OF_ROOM);
        }
      }
    });
}

/** Mounts the database's folder at the last moment, so that all the rest can load before the folder is locked. */
class LateFolder extends MemoryFS {
  constructor(private readonly files: Promise<Files>) {
    super();
  }

  override async initialSyncFs(): Promise<void> {
    const { directory, reservePath } = await this.files;
    const module = this.pg?.Module as unknown as Module;
    addFsync(module);
    finishWrites(module);
    findRoom(module, reservePath ? new Reserve(reservePath) : undefined);
    module.onAbort = () => process.exit(1);
    module.FS.mkdirTree(PGlite.paths.PGDATA);
    module.FS.mount(module.NODEFS, { root: directory }, PGlite.paths.PGDATA);
  }
}

/**
 * One life of the embedded database. At the first write for which there is no room, or when PostgreSQL panics, it ends
 * its thread as in a power cut, and Node closes its files. The next life recovers every commit from the log.
 */
export function startEngine(files: Promise<Files>): Promise<PGlite> {
  const startParams = PGlite.defaultStartParams.filter((parameter) => parameter !== "-F");
  startParams.push("-c", "fsync=on", "-c", "wal_sync_method=fsync");
  return PGlite.create({ fs: new LateFolder(files), startParams, extensions: { vector } });
}
