import { readdir } from "node:fs/promises";
import { isAbsolute, relative, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { ConfigurationError, codeOf, TidemarkError } from "../../platform/errors.js";
import { parseSnapshot } from "../snapshots/check.js";
import { literalPattern } from "../snapshots/disk/exclusions.js";
import { SnapshotFolder } from "../snapshots/folder.js";
import { SnapshotReader } from "../snapshots/reader.js";
import type { PackRef, PackSink, PackSource, Snapshot } from "../snapshots/types.js";
import { inParallel } from "../snapshots/workers/in-parallel.js";
import type { CheckpointStore } from "../stores/checkpoint-store.js";

export interface WorkspaceOptions {
  store: CheckpointStore;
  /** Patterns in gitignore syntax. What they match is not captured, and a restore leaves it alone. */
  exclude?: readonly string[];
  /** The most that the files may hold before compression. The default is 1 GiB. */
  maxBytes?: number;
  /** The most files, folders and links. The default is 500,000. */
  maxEntries?: number;
}

const PARALLEL_HEADS = 16;

const keyOf = (digest: string): string => `library/${digest}`;

/** A file store inside the folder is excluded, or each capture would store the last and a restore would remove it. */
function ownStorePatterns(folder: string, { location }: CheckpointStore): string[] {
  if (!location.startsWith("file:")) return [];
  const path = relative(folder, fileURLToPath(location));
  if (path === "") throw new ConfigurationError(`${folder} cannot be both the workspace and its store.`);
  if (path === ".." || path.startsWith("../") || isAbsolute(path)) return [];
  return [`/${literalPattern(path)}/`];
}

/** Saves states of a folder to a store and brings them back, with no server. Calls take turns. */
export class Workspace {
  readonly #directory: string;
  readonly #store: CheckpointStore;
  readonly #folder: SnapshotFolder;
  readonly #source: PackSource;
  /** What the folder held when it was last captured or restored. */
  #latest: Snapshot | undefined;
  #queue: Promise<unknown> = Promise.resolve();

  constructor(folder: string, options: WorkspaceOptions) {
    if (typeof options?.store?.put !== "function") {
      throw new ConfigurationError(
        "A Workspace needs a store, such as { store: new FileCheckpointStore({ directory }) }.",
      );
    }
    if (typeof folder !== "string" || !folder) throw new ConfigurationError("A Workspace needs the path of a folder.");
    const { store, exclude: given = [], maxBytes, maxEntries } = options;
    const exclude = Array.isArray(given) ? [...given, ...ownStorePatterns(folder, store)] : given;
    this.#folder = new SnapshotFolder(folder, { exclude, limits: { maxBytes, maxEntries }, settingPrefix: "" });
    this.#directory = resolve(folder);
    this.#store = store;
    this.#source = { read: (digest, offset, length) => store.get(keyOf(digest), { offset, length }) };
  }

  /** Stores the folder's state and returns a reference to it, as plain JSON. After the first, it stores only changes. */
  capture({ signal }: { signal?: AbortSignal } = {}): Promise<Snapshot> {
    return this.#inTurn(async () => {
      // Both questions to the store are answered while the folder is scanned.
      const parent = this.#latest;
      const allowed = this.#refuseServerStore();
      const put: PackSink["put"] = async (digest, bytes) => {
        await allowed;
        if (!(await this.#has({ digest, size: bytes.length }))) await this.#store.put(keyOf(digest), bytes, digest);
      };
      const options = { source: this.#source, sink: { put }, signal };
      const capturing = this.#folder.capture({ parent, ...options });
      const checks = Promise.all([!parent || this.#isStored(parent), allowed]);
      await Promise.allSettled([capturing, checks]);
      const [parentIsStored] = await checks;
      this.#latest = await (parentIsStored ? capturing : this.#folder.capture(options));
      return structuredClone(this.#latest);
    });
  }

  /**
   * Makes the folder equal to a captured state, which discards whatever else it holds. So the folder must be missing
   * or empty, or one that this object has captured or restored, unless `overwrite` is set.
   */
  restore(ref: Snapshot, { overwrite, signal }: { overwrite?: boolean; signal?: AbortSignal } = {}): Promise<void> {
    return this.#inTurn(async () => {
      const snapshot = parseSnapshot(ref);
      if (!this.#latest && !overwrite) await this.#refuseUnrelatedFiles();
      await this.#folder.restore(snapshot, { source: this.#source, signal });
      this.#latest = snapshot;
    });
  }

  /** Lists, reads and archives a captured state without restoring it. */
  reader(ref: Snapshot): SnapshotReader {
    return new SnapshotReader(ref, this.#source);
  }

  /** Waits for earlier calls and frees the memory that makes captures incremental. The store stays open. */
  close(): Promise<void> {
    return this.#inTurn(() => this.#folder.close());
  }

  #inTurn<Result>(operation: () => Promise<Result>): Promise<Result> {
    const result = this.#queue.then(operation);
    this.#queue = result.catch(() => {});
    return result;
  }

  async #has({ digest, size }: PackRef): Promise<boolean> {
    const stored = await this.#store.head(keyOf(digest));
    return stored?.size === size && (stored.sha256 ?? digest) === digest;
  }

  /** Nothing stops anyone from emptying a library's store, and a capture must not build on packs that are gone. */
  async #isStored({ packs }: Snapshot): Promise<boolean> {
    let stored = true;
    await inParallel(packs, PARALLEL_HEADS, async (pack) => {
      if (stored && !(await this.#has(pack))) stored = false;
    });
    return stored;
  }

  async #refuseServerStore(): Promise<void> {
    for await (const _marker of this.#store.list("markers/")) {
      throw new ConfigurationError(
        `${this.#store.location} is a Tidemark server's checkpoint store, and the server removes objects that it does ` +
          "not know. Give the Workspace a store of its own.",
      );
    }
  }

  async #refuseUnrelatedFiles(): Promise<void> {
    const [name] = await readdir(this.#directory).catch((error: unknown) => {
      if (codeOf(error) === "ENOENT") return [];
      throw error;
    });
    if (name === undefined) return;
    throw new TidemarkError(
      "FolderNotEmpty",
      "conflict",
      `${this.#directory} already holds files, such as ${name}, which a restore would replace or remove. ` +
        "Restore into an empty folder, or pass { overwrite: true }.",
    );
  }
}
