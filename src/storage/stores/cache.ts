import { access, constants } from "node:fs/promises";
import { resolve } from "node:path";
import { CheckpointDamaged, ConfigurationError, messageOf } from "../../platform/errors.js";
import { sha256OffThread } from "../../platform/sha256.js";
import { CacheFolder } from "./cache-folder.js";
import type { ByteRange, CheckpointStore, ObjectDetails, StoredObject } from "./checkpoint-store.js";
import { checkGet, checkSetting, spanOf } from "./contract.js";

export interface CachedCheckpointStoreOptions {
  /** A folder for this process's copies. Deleting it loses nothing. */
  directory: string;
  /** The most that the copies may take. */
  maxBytes: number;
}

/** A key that names its content: the last segment is a SHA-256, perhaps with a suffix. */
const NAMED_BY_DIGEST = /(?:^|\/)([0-9a-f]{64})(?:[-.][^/]*)?$/;
const MAX_REMEMBERED_BYPASSES = 1024;

/**
 * Keeps local copies of what is read from another store.
 *
 * The first read of any part of an object downloads all of it, because only a whole object can be checked against the
 * digest in its key. So a copy is never stale, and bytes that are damaged at the source are never kept. Keys without
 * a digest are not cached. Trouble with the folder never fails a read.
 */
export class CachedCheckpointStore implements CheckpointStore {
  readonly location: string;
  /** The wrapped store. Read from it to learn what is really stored. */
  readonly inner: CheckpointStore;
  readonly #folder: CacheFolder;
  readonly #downloads = new Map<string, Promise<Uint8Array | undefined>>();
  /** Objects that were too large or damaged, so that each span of one does not download all of it again. */
  readonly #bypassed = new Set<string>();

  constructor(store: CheckpointStore, options: CachedCheckpointStoreOptions) {
    if (typeof options?.directory !== "string" || options.directory === "") {
      throw new ConfigurationError("CachedCheckpointStore needs `directory`, the path of a folder.");
    }
    const maxBytes = checkSetting("The cache's maxBytes", options.maxBytes, Number.MAX_SAFE_INTEGER);
    this.#folder = new CacheFolder(resolve(options.directory), maxBytes);
    this.inner = store;
    this.location = store.location;
  }

  async open(): Promise<void> {
    const { directory } = this.#folder;
    try {
      await this.#folder.load();
      await access(directory, constants.W_OK);
    } catch (cause) {
      throw new ConfigurationError(
        `Cannot keep the checkpoint cache in ${directory}: ${messageOf(cause)}. Choose a folder that this user can write.`,
        { cause },
      );
    }
    await this.inner.open();
  }

  async put(key: string, bytes: Uint8Array, sha256: string): Promise<void> {
    await this.inner.put(key, bytes, sha256);
    await this.#forget(key);
  }

  async get(key: string, range?: ByteRange): Promise<Uint8Array> {
    checkGet(key, range);
    const digest = NAMED_BY_DIGEST.exec(key)?.[1];
    if (digest === undefined || this.#bypassed.has(key)) return this.inner.get(key, range);
    let download = this.#downloads.get(key);
    if (!download) {
      const hit = await this.#folder.read(key, range).catch(() => undefined);
      if (hit) return hit;
      download = this.#downloads.get(key) ?? this.#download(key, digest).finally(() => this.#downloads.delete(key));
      this.#downloads.set(key, download);
    }
    const whole = await download;
    if (!whole) return this.inner.get(key, range);
    // A copy, because the download is shared and a caller may change or transfer what it gets.
    const { offset, length } = spanOf(this.location, key, whole.length, range);
    const bytes = Buffer.alloc(length);
    bytes.set(whole.subarray(offset, offset + length));
    return bytes;
  }

  head(key: string): Promise<ObjectDetails | undefined> {
    return this.inner.head(key);
  }

  async delete(keys: readonly string[]): Promise<void> {
    await this.inner.delete(keys);
    for (const key of keys) await this.#forget(key);
  }

  list(prefix: string): AsyncIterable<StoredObject> {
    return this.inner.list(prefix);
  }

  async sweep(before: Date): Promise<number> {
    return (await this.inner.sweep?.(before)) ?? 0;
  }

  async repair(key: string): Promise<boolean> {
    const digest = NAMED_BY_DIGEST.exec(key)?.[1];
    const copy = await this.#folder.read(key, undefined).catch(() => undefined);
    if (!digest || !copy || (await sha256OffThread(copy)) !== digest) return false;
    await this.inner.put(key, copy, digest);
    return true;
  }

  /** @internal Drops a copy to make room on the disk, and resolves with whether there was one to drop. */
  evict(urgent: boolean): Promise<boolean> {
    return this.#folder.evict(urgent);
  }

  async close(): Promise<void> {
    await Promise.allSettled(this.#downloads.values());
    await this.inner.close();
  }

  /** The verified object, or `undefined` when the read must go to the wrapped store. */
  async #download(key: string, digest: string): Promise<Uint8Array | undefined> {
    const details = await this.inner.head(key);
    if (!details) return undefined;
    if (this.#folder.canHold(details.size)) {
      const whole = await this.inner.get(key).catch((error: unknown) => {
        // The span that was asked for may still be intact.
        if (error instanceof CheckpointDamaged) return undefined;
        throw error;
      });
      if (whole && (await sha256OffThread(whole)) === digest) {
        await this.#folder.write(key, whole).catch(() => {});
        return whole;
      }
    }
    if (this.#bypassed.size >= MAX_REMEMBERED_BYPASSES) this.#bypassed.clear();
    this.#bypassed.add(key);
    return undefined;
  }

  async #forget(key: string): Promise<void> {
    if (!NAMED_BY_DIGEST.test(key)) return;
    // A download that began earlier would put its copy back.
    await this.#downloads.get(key)?.catch(() => {});
    this.#bypassed.delete(key);
    await this.#folder.remove(key).catch(() => {});
  }
}
