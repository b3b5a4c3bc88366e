// PGlite, made to flush its writes and to stop cleanly when it cannot write.
import { closeSync, fsyncSync, openSync } from "node:fs";
import { PGlite } from "@electric-sql/pglite";
import { NodeFS } from "@electric-sql/pglite/nodefs";
import { vector } from "@electric-sql/pglite-pgvector";
import { isOutOfSpace, MIB } from "../disk-room.js";
import type { DataDisk } from "./data-disk.js";
import { DatabaseUnavailable, DiskFull } from "./database.js";

interface Stream {
  /** Folders have no descriptor of their own. */
  nfd?: number;
  node: unknown;
}

/** The parts of PGlite's Emscripten module that are extended here. */
interface Module {
  NODEFS: {
    stream_ops: {
      fsync?(stream: Stream): number;
      write(stream: Stream, buffer: Uint8Array, offset: number, length: number, position: number): number;
    };
    realPath(node: unknown): string;
    tryFSOperation<T>(operation: () => T): T;
  };
  FS: { streams: (Stream | null)[] };
  onAbort?(): void;
  _PostgresMainLoopOnce(): void;
  stackRestore(pointer: number): void;
}

class ExtendedFS extends NodeFS {
  constructor(
    directory: string,
    private readonly extend: (module: Module) => void,
  ) {
    super(directory);
  }

  override async init(...args: Parameters<NodeFS["init"]>): ReturnType<NodeFS["init"]> {
    const { emscriptenOpts } = await super.init(...args);
    const extend = (module: unknown): void => this.extend(module as Module);
    return { emscriptenOpts: { ...emscriptenOpts, preRun: [...(emscriptenOpts.preRun ?? []), extend] } };
  }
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

/**
 * One life of the embedded database. It ends as in a power cut, at the first write for which there is no room or when
 * PostgreSQL panics. The next one recovers every commit from the log.
 */
export class Engine {
  /** Why it has ended. Every call then throws this. */
  failure: DatabaseUnavailable | undefined;
  pglite!: PGlite;

  private constructor(private readonly disk: DataDisk | undefined) {}

  static async start(directory: string, disk: DataDisk | undefined): Promise<Engine> {
    const engine = new Engine(disk);
    const startParams = PGlite.defaultStartParams.filter((parameter) => parameter !== "-F");
    startParams.push("-c", "fsync=on", "-c", "wal_sync_method=fsync");
    const fs = new ExtendedFS(directory, (module) => engine.#extend(module));
    engine.pglite = await engine.guard(PGlite.create({ fs, startParams, extensions: { vector } }));
    return engine;
  }

  /** Gives the true cause in place of whatever a dying PGlite reports. */
  guard<T>(work: Promise<T>): Promise<T> {
    return work.catch((error) => Promise.reject(this.failure ?? error));
  }

  #extend(module: Module): void {
    addFsync(module);
    finishWrites(module);
    module.onAbort = () =>
      this.#end(module, new DatabaseUnavailable("The embedded database stopped, and is restarting."));
    const { tryFSOperation } = module.NODEFS;
    module.NODEFS.tryFSOperation = (operation) => tryFSOperation(() => this.#withRoom(module, operation));
  }

  #withRoom<T>(module: Module, operation: () => T): T {
    while (!this.failure) {
      try {
        return operation();
      } catch (error) {
        if (!isOutOfSpace(error)) throw error;
        if (this.disk?.reserve?.release(MIB)) continue;
        this.#end(module, this.disk?.full() ?? new DiskFull("The embedded database's disk is full. Free some space."));
      }
    }
    throw this.failure;
  }

  #end(module: Module, failure: DatabaseUnavailable): void {
    if (this.failure) return;
    this.failure = failure;
    const refuse = (): never => {
      throw failure;
    };
    // PGlite's loop swallows whatever PostgreSQL throws, and would spin for ever. It calls this each time it does.
    module.stackRestore = refuse;
    module._PostgresMainLoopOnce = refuse;
    module.NODEFS.stream_ops.fsync = refuse;
    for (const descriptor of new Set(module.FS.streams.map((stream) => stream?.nfd))) {
      if (descriptor !== undefined && descriptor > 2) closeSync(descriptor);
    }
  }
}
