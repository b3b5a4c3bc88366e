import { CheckpointObjectNotFound } from "../../src/platform/errors.js";
import { checkSnapshot } from "../../src/storage/snapshots/check.js";
import type { SnapshotFolder } from "../../src/storage/snapshots/folder.js";
import { MAX_PACK_BYTES, type PackSink, type PackSource, type Snapshot } from "../../src/storage/snapshots/types.js";
import { digestOf } from "./objects.js";

export const NO_LIMITS = { maxBytes: Number.POSITIVE_INFINITY, maxEntries: Number.POSITIVE_INFINITY };

/** Packs in memory, behind the same checks that a host makes of a guest. */
export class MemoryPacks implements PackSource, PackSink {
  readonly packs = new Map<string, Uint8Array>();
  /** These three count from the start of the last `capture`, or from `resetCounts`. */
  written = new Set<string>();
  writtenBytes = 0;
  readBytes = 0;

  async put(digest: string, bytes: Uint8Array): Promise<void> {
    if (digestOf(bytes) !== digest || bytes.length > MAX_PACK_BYTES) throw new Error(`Pack ${digest} is not valid.`);
    this.packs.set(digest, bytes);
    this.written.add(digest);
    this.writtenBytes += bytes.length;
  }

  async read(digest: string, offset: number, length: number): Promise<Uint8Array> {
    const pack = this.packs.get(digest);
    if (!pack) throw new CheckpointObjectNotFound(`Pack ${digest} is missing.`);
    this.readBytes += length;
    return pack.subarray(offset, offset + length);
  }

  resetCounts(): void {
    this.written = new Set();
    this.writtenBytes = 0;
    this.readBytes = 0;
  }

  /** Captures, checks the result as a host would, and passes it through JSON. */
  async capture(folder: SnapshotFolder, parent?: Snapshot): Promise<Snapshot> {
    this.resetCounts();
    const snapshot: Snapshot = JSON.parse(JSON.stringify(await folder.capture({ parent, source: this, sink: this })));
    const inherited = new Set(parent?.packs.map((pack) => pack.digest));
    for (const { digest, size } of snapshot.packs) {
      const allowed = this.written.has(digest) || inherited.has(digest);
      if (!allowed || this.packs.get(digest)?.length !== size) throw new Error(`Pack ${digest} may not be listed.`);
    }
    const { readBytes } = this;
    await checkSnapshot(snapshot, { source: this, limits: NO_LIMITS });
    this.readBytes = readBytes;
    return snapshot;
  }
}
