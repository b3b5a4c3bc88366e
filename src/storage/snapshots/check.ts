import { parseShape } from "./format/snapshot-shape.js";
import { describeExcess, tooLarge } from "./limits.js";
import type { PackSource, Snapshot, SnapshotLimits } from "./types.js";
import { callEngine } from "./workers/client.js";

/** Checks the shape of an untrusted value. Throws `UnknownSnapshotFormat` or `CheckpointDamaged`. */
export function parseSnapshot(value: unknown): Snapshot {
  return parseShape(value);
}

/**
 * Proves that a snapshot's file list is well formed, has the declared totals, and uses exactly the listed packs.
 * It reads no file contents, and no page that an earlier check in this process has seen.
 *
 * The caller must know that each listed pack is stored with that digest and that size.
 */
export async function checkSnapshot(
  snapshot: Snapshot,
  { source, limits, signal }: { source: PackSource; limits: SnapshotLimits; signal?: AbortSignal },
): Promise<void> {
  const parsed = parseShape(snapshot);
  const excess = describeExcess(parsed.bytes, parsed.entries, limits);
  if (excess) throw tooLarge(`${excess} Exclude its largest paths or raise the limit.`);
  await callEngine("check", parsed, { source, signal });
}
