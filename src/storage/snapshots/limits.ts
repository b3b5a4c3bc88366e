import { TidemarkError } from "../../platform/errors.js";
import { formatBytes } from "../../platform/format-bytes.js";
import type { SnapshotLimits } from "./types.js";

export interface NamedLimits extends SnapshotLimits {
  /** What comes before `maxBytes` and `maxEntries` in the names of the user's settings. */
  settingPrefix: string;
}

export const formatCount = (count: number): string => count.toLocaleString("en-US");

export function tooLarge(message: string): TidemarkError {
  return new TidemarkError("CheckpointTooLarge", "too-large", message);
}

/** The sentence for totals that are over a limit, if they are. */
export function describeExcess(bytes: number, entries: number, limits: SnapshotLimits): string | undefined {
  if (entries > limits.maxEntries) {
    return `Checkpoint has ${formatCount(entries)} entries, over the limit of ${formatCount(limits.maxEntries)}.`;
  }
  if (bytes <= limits.maxBytes) return undefined;
  const limit = formatBytes(limits.maxBytes);
  const size = formatBytes(bytes) === limit ? `${formatCount(bytes)} bytes` : formatBytes(bytes);
  return `Checkpoint is ${size}, over the ${limit} limit.`;
}
