// What the built-in providers have in common.
import type { ResourceLimits } from "../settings.js";

/** The folders of `PATHS` that a volume holds. */
export const VOLUME_FOLDERS = ["workspace", "state", "cache", "home"] as const;

/** /tmp is kept in memory, and may hold this much. */
export const SCRATCH_BYTES = 2 * 1024 ** 3;

export function withDefaultLimits(asked: ResourceLimits): Required<Omit<ResourceLimits, "diskBytes">> {
  const { memoryBytes = 4 * 1024 ** 3, cpus = 2, processes = 2048 } = asked;
  return { memoryBytes, cpus, processes };
}

/** Why a sandbox ended, when the kernel killed its guest. */
export const OUT_OF_MEMORY = "it ran out of memory. Raise sandbox.limits.memoryBytes";

export function checkVolumeName(volume: string): void {
  if (!/^[\w-]+$/.test(volume)) throw new Error(`${JSON.stringify(volume)} is not a volume name.`);
}
