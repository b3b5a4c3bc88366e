// The limits that need no control group, since any process may put them on itself and its children.
import { readFileSync } from "node:fs";
import { release } from "node:os";
import type { ResourceLimits } from "../../settings.js";
import { findProgram } from "./bwrap-program.js";

/** The engine that runs Codex's scripts reserves more writable memory than a small limit has, and uses little of it. */
const LEAST_DATA_BYTES = 2 * 1024 ** 3;

/** Before Linux 5.14, the count is of all the user's processes on the host, and not of one sandbox's. */
function countsEachSandbox(): boolean {
  const [major = 0, minor = 0] = release().split(".").map(Number);
  return major > 5 || (major === 5 && minor >= 14);
}

/** A process cannot raise a hard limit, so a lower one of the server's own stays. */
function withinOwn(value: number, name: "data size" | "processes"): number {
  const [, hard] = new RegExp(`^Max ${name} +\\S+ +(\\d+)`, "m").exec(readFileSync("/proc/self/limits", "utf8")) ?? [];
  return Math.min(value, Number(hard ?? value));
}

/** Those of the limits that can be set this way. There is none for a share of the processor. */
export function resourceLimits({ memoryBytes, processes }: ResourceLimits): ResourceLimits {
  if (!findProgram("prlimit")) return {};
  return {
    ...(memoryBytes && { memoryBytes }),
    ...(processes && countsEachSandbox() && { processes: withinOwn(processes, "processes") }),
  };
}

/**
 * The command, with those limits on it. The one on memory is for each process, and the guest watches their sum. It is on
 * data and not on address space, of which JavaScript engines reserve far more than they use.
 */
export function underResourceLimits({ memoryBytes, processes }: ResourceLimits, command: string[]): string[] {
  const flags = [
    ...(memoryBytes ? [`--data=${withinOwn(Math.max(memoryBytes, LEAST_DATA_BYTES), "data size")}`] : []),
    ...(processes ? [`--nproc=${processes}`] : []),
  ];
  return flags.length > 0 ? [findProgram("prlimit") ?? "prlimit", ...flags, "--", ...command] : command;
}
