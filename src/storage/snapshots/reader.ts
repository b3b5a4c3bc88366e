import { TidemarkError } from "../../platform/errors.js";
import { parsePath, toRaw } from "./format/paths.js";
import { type ParsedSnapshot, parseShape } from "./format/snapshot-shape.js";
import type { Entry, PackSource, Part, Snapshot } from "./types.js";
import { callEngine, streamFromEngine } from "./workers/client.js";

export type { Entry };

const DEFAULT_PAGE_SIZE = 1000;
const MAX_PAGE_SIZE = 10_000;

export interface ListOptions {
  /** Start after this name. */
  after?: string;
  /** How many entries to pass over first. */
  offset?: number;
  /** From 1 to 10,000. The default is 1,000. */
  limit?: number;
}

function assertInRange(name: string, value: number, min: number, max: number): void {
  if (Number.isInteger(value) && value >= min && value <= max) return;
  throw new TidemarkError(
    "InvalidPaging",
    "malformed",
    `${name} must be a whole number from ${min} to ${max}, and is ${value}.`,
  );
}

let lastId = 0;

/**
 * Reads a snapshot without restoring it. The snapshot may be hostile: every byte is verified, only its own packs are
 * asked for, and links are never followed. Paths are relative, and `""` is the top folder.
 */
export class SnapshotReader {
  readonly #request: { reader: number; snapshot: ParsedSnapshot; path: string };
  readonly #services: { source: PackSource };

  constructor(snapshot: Snapshot, source: PackSource) {
    this.#request = { reader: ++lastId, snapshot: parseShape(snapshot), path: "" };
    this.#services = { source };
  }

  async stat(path: string): Promise<Entry | undefined> {
    return callEngine("stat", { ...this.#request, path: parsePath(path) }, this.#services);
  }

  /** One folder's entries, by name. Fails with `PathNotFound` or `NotAFolder`. `next` is the next page's `after`. */
  async list(path: string, options: ListOptions = {}): Promise<{ entries: Entry[]; next?: string }> {
    const { after = "", offset = 0, limit = DEFAULT_PAGE_SIZE } = options;
    assertInRange("offset", offset, 0, Number.MAX_SAFE_INTEGER);
    assertInRange("limit", limit, 1, MAX_PAGE_SIZE);
    return callEngine(
      "list",
      { ...this.#request, path: parsePath(path), after: toRaw(after), offset, limit },
      this.#services,
    );
  }

  /** One file's bytes. The first step fails with `PathNotFound` or `NotAFile`. */
  async *read(path: string): AsyncIterable<Uint8Array> {
    yield* this.concatenate([{ file: path }]);
  }

  /** Parts one after another. Small files share their blocks, so this is far quicker than reading each. */
  async *concatenate(parts: readonly Part[]): AsyncIterable<Uint8Array> {
    const parsed = parts.map((part) => ("raw" in part ? part : { file: parsePath(part.file) }));
    yield* streamFromEngine("read", { ...this.#request, parts: parsed }, this.#services);
  }

  /** Every entry but the top folder. Each folder comes just before what it holds. */
  async *walk(): AsyncIterable<Entry> {
    for await (const entries of streamFromEngine("walk", this.#request, this.#services)) yield* entries;
  }

  /** Everything, as tar.gz. */
  archive(): AsyncIterable<Uint8Array> {
    return streamFromEngine("archive", this.#request, this.#services);
  }
}
