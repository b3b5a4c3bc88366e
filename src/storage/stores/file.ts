import { randomUUID } from "node:crypto";
import { lstat, mkdir, open, opendir, rename, unlink } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import {
  CheckpointStoreUnavailable,
  ConfigurationError,
  codeOf,
  messageOf,
  TidemarkError,
} from "../../platform/errors.js";
import type { ByteRange, CheckpointStore, ObjectDetails, StoredObject } from "./checkpoint-store.js";
import {
  checkGet,
  checkKey,
  checkPut,
  isKey,
  isKeyPrefix,
  objectNotFound,
  objectTooShort,
  probe,
  spanOf,
} from "./contract.js";

export interface FileCheckpointStoreOptions {
  /** The folder that holds the objects. It is created when needed, readable by its owner only. */
  directory: string;
}

/** Holds writes in progress. No key can name it, because it starts with a dot. */
const UNFINISHED = ".unfinished";
const MAX_REMEMBERED_FOLDERS = 4096;
const DELETES_AT_ONCE = 16;
const MISCONFIGURED = new Set(["EACCES", "EPERM", "EROFS", "ENOTDIR", "EEXIST", "ELOOP", "ENAMETOOLONG", "EXDEV"]);

/** Keeps each object as one file, at its key's path below a folder. */
export class FileCheckpointStore implements CheckpointStore {
  readonly location: string;
  readonly #directory: string;
  /** Folders whose own entries this process has flushed, or is flushing. */
  readonly #durableFolders = new Map<string, Promise<void>>();

  constructor(options: FileCheckpointStoreOptions) {
    if (typeof options?.directory !== "string" || options.directory === "" || options.directory.includes("\0")) {
      throw new ConfigurationError("FileCheckpointStore needs `directory`, the path of a folder.");
    }
    this.#directory = resolve(options.directory);
    this.location = pathToFileURL(this.#directory).href;
  }

  async open(): Promise<void> {
    try {
      await probe(this);
    } catch (error) {
      const cause = error instanceof Error ? error.cause : undefined;
      if (!MISCONFIGURED.has(codeOf(cause) ?? "")) throw error;
      throw new ConfigurationError(
        `Cannot keep checkpoints in ${this.#directory}: ${messageOf(cause)}. Choose a folder that this user can write.`,
        { cause },
      );
    }
  }

  async put(key: string, bytes: Uint8Array, sha256: string): Promise<void> {
    checkPut(key, bytes, sha256);
    const path = join(this.#directory, key);
    try {
      await this.#write(path, bytes).catch((error: unknown) => {
        if (codeOf(error) !== "ENOENT") throw error;
        // A remembered folder was removed, or a sweep took the unfinished file.
        this.#durableFolders.clear();
        return this.#write(path, bytes);
      });
    } catch (error) {
      throw this.#failure(`write ${key}`, error);
    }
  }

  async get(key: string, range?: ByteRange): Promise<Uint8Array> {
    checkGet(key, range);
    try {
      const file = await open(join(this.#directory, key), "r");
      try {
        const stats = await file.stat();
        if (!stats.isFile()) throw objectNotFound(this.location, key);
        const span = spanOf(this.location, key, stats.size, range);
        // Outside Node's shared pool, so that the caller can transfer it to a worker.
        const bytes = Buffer.allocUnsafeSlow(span.length);
        for (let filled = 0; filled < span.length; ) {
          const { bytesRead } = await file.read(bytes, filled, span.length - filled, span.offset + filled);
          if (bytesRead === 0) throw objectTooShort(this.location, key, span);
          filled += bytesRead;
        }
        return bytes;
      } finally {
        await file.close();
      }
    } catch (error) {
      throw isMissing(error) ? objectNotFound(this.location, key) : this.#failure(`read ${key}`, error);
    }
  }

  async head(key: string): Promise<ObjectDetails | undefined> {
    checkKey(key);
    const stats = await this.#unlessMissing(`look up ${key}`, lstat(join(this.#directory, key)));
    return stats?.isFile() ? { size: stats.size } : undefined;
  }

  // Emptied folders stay, because removing one would race with a put into it.
  async delete(keys: readonly string[]): Promise<void> {
    for (const key of keys) checkKey(key);
    for (let start = 0; start < keys.length; start += DELETES_AT_ONCE) {
      const batch = keys.slice(start, start + DELETES_AT_ONCE);
      await Promise.all(batch.map((key) => this.#unlessMissing(`delete ${key}`, unlink(join(this.#directory, key)))));
    }
  }

  async *list(prefix: string): AsyncIterable<StoredObject> {
    if (!isKeyPrefix(prefix)) return;
    const folder = prefix.slice(0, prefix.lastIndexOf("/") + 1);
    yield* this.#walk(folder, (key) => key.startsWith(prefix) && isKey(key));
  }

  async sweep(before: Date): Promise<number> {
    let freed = 0;
    for await (const { key, size, modified } of this.#walk(`${UNFINISHED}/`, () => true)) {
      if (modified >= before) continue;
      const removal = unlink(join(this.#directory, key)).then(() => size);
      freed += (await this.#unlessMissing(`delete ${key}`, removal)) ?? 0;
    }
    return freed;
  }

  async close(): Promise<void> {}

  async #write(path: string, bytes: Uint8Array): Promise<void> {
    const temporary = join(this.#directory, UNFINISHED, randomUUID());
    await Promise.all([this.#ensureFolder(dirname(path)), this.#ensureFolder(dirname(temporary))]);
    const file = await open(temporary, "wx", 0o600);
    try {
      try {
        // FileHandle.writeFile would split this into many small writes, each a trip through the thread pool.
        for (let written = 0; written < bytes.length; ) written += (await file.write(bytes, written)).bytesWritten;
        await file.sync();
      } finally {
        await file.close();
      }
      await rename(temporary, path);
    } catch (error) {
      await unlink(temporary).catch(() => {});
      throw error;
    }
    await syncFolder(dirname(path));
  }

  #ensureFolder(folder: string): Promise<void> {
    let durable = this.#durableFolders.get(folder);
    if (!durable) {
      if (this.#durableFolders.size >= MAX_REMEMBERED_FOLDERS) this.#durableFolders.clear();
      durable = folder === this.#directory ? createRoot(folder) : this.#createFolder(folder);
      this.#durableFolders.set(folder, durable);
      durable.catch(() => this.#durableFolders.delete(folder));
    }
    return durable;
  }

  async #createFolder(folder: string): Promise<void> {
    await this.#ensureFolder(dirname(folder));
    await mkdir(folder, 0o700).catch((error: unknown) => {
      if (codeOf(error) !== "EEXIST") throw error;
    });
    // Also when it exists: the process that made it may have died before flushing it.
    await syncFolder(dirname(folder));
  }

  /** Yields the files below `folder`, which is empty or ends with a slash. */
  async *#walk(folder: string, wanted: (key: string) => boolean): AsyncIterable<StoredObject> {
    const action = `list ${folder || "its objects"}`;
    const entries = await this.#unlessMissing(action, opendir(join(this.#directory, folder), { bufferSize: 256 }));
    try {
      for await (const entry of entries ?? []) {
        const key = folder + entry.name;
        if (!wanted(key)) continue;
        const stats = await this.#unlessMissing(action, lstat(join(this.#directory, key)));
        if (stats?.isDirectory()) yield* this.#walk(`${key}/`, wanted);
        else if (stats?.isFile()) yield { key, size: stats.size, modified: stats.mtime };
      }
    } catch (error) {
      throw this.#failure(action, error);
    }
  }

  async #unlessMissing<T>(action: string, operation: Promise<T>): Promise<T | undefined> {
    try {
      return await operation;
    } catch (error) {
      if (isMissing(error)) return undefined;
      throw this.#failure(action, error);
    }
  }

  #failure(action: string, cause: unknown): TidemarkError {
    if (cause instanceof TidemarkError) return cause;
    const full = codeOf(cause) === "ENOSPC" || codeOf(cause) === "EDQUOT";
    const reason = full ? "the disk is full. Free some space or keep fewer checkpoints" : messageOf(cause);
    return new CheckpointStoreUnavailable(`The checkpoint store ${this.location} could not ${action}: ${reason}.`, {
      cause,
    });
  }
}

/** EISDIR counts, because a folder is not an object. */
function isMissing(error: unknown): boolean {
  return ["ENOENT", "ENOTDIR", "EISDIR"].includes(codeOf(error) ?? "");
}

async function syncFolder(path: string): Promise<void> {
  const folder = await open(path, "r");
  try {
    await folder.sync();
  } finally {
    await folder.close();
  }
}

async function createRoot(root: string): Promise<void> {
  const firstCreated = await mkdir(root, { recursive: true, mode: 0o700 });
  const top = dirname(firstCreated ?? root);
  for (let folder = root; folder !== top; folder = dirname(folder)) {
    await syncFolder(dirname(folder)).catch((error: unknown) => {
      // The parent of a folder that an administrator prepared may be unreadable, or on a read-only file system.
      if (firstCreated !== undefined) throw error;
    });
  }
}
