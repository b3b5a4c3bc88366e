// Tells the user and the agent which of a sandbox's limits its programs ran into.
import { AttemptLost, TidemarkError } from "../platform/errors.js";
import { formatBytes } from "../platform/format-bytes.js";
import type { GuestLimits, LimitsReached, WatchedLimit } from "./guest/protocol.js";

export interface Reached {
  notices: string[];
  /** What a turn that ended with this error should fail with. */
  explain(cause: unknown): unknown;
}

function notice(name: WatchedLimit, { diskBytes = 0, memoryBytes = 0, processes }: GuestLimits): string {
  switch (name) {
    case "diskBytes":
      return `The sandbox's files went over its disk limit of ${formatBytes(diskBytes)}. Delete what is not needed, or raise sandbox.limits.diskBytes.`;
    case "memoryBytes":
      return `A program ran into the sandbox's memory limit of ${formatBytes(memoryBytes)}. Use less, or raise sandbox.limits.memoryBytes.`;
    case "processes":
      return `The sandbox reached its limit of ${processes} processes and threads. Run fewer at once, or raise sandbox.limits.processes.`;
    case "scratch":
      return "The sandbox's /tmp reached its size limit. Put large files in the workspace.";
  }
}

export function describeReached({ names, stopped }: LimitsReached, limits: GuestLimits): Reached {
  const notices = names.map((name) => notice(name, limits));
  const explain = (cause: unknown): unknown => {
    // Another attempt would only fill the disk again, and lose the work since the last step.
    if (stopped) {
      return new TidemarkError("DiskLimitReached", "failed", `The turn was stopped. ${notice("diskBytes", limits)}`);
    }
    const isHarnessDeath = cause instanceof AttemptLost && notices.length > 0;
    return isHarnessDeath ? new AttemptLost([cause.message, ...notices].join(" ")) : cause;
  };
  return { notices, explain };
}
