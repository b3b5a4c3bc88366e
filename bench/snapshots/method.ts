import { execFile } from "node:child_process";
import { lstatSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";

/** A way to save and restore a folder: one row of the comparison. */
export interface Method {
  name: string;
  /** `scratch` is an empty folder for the method's own use. */
  open(folder: string, scratch: string): Promise<Session>;
}

export interface Session {
  /** Saves the folder as it is now, and returns the milliseconds that took. */
  capture(): Promise<number>;
  /** Restores the last capture into an empty folder, using only what is stored, and returns the milliseconds. */
  restore(target: string): Promise<number>;
  storedBytes(): Promise<number>;
  close?(): Promise<void>;
}

export async function timed(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** Runs a pipeline that names its arguments as $1, $2 and so on, and returns its output. */
export async function shell(script: string, ...args: string[]): Promise<string> {
  const { stdout } = await promisify(execFile)("bash", ["-o", "pipefail", "-ec", script, "bash", ...args]);
  return stdout.trim();
}

/** Keeps one step's unwritten pages from being charged to the next. */
export async function flushDisk(): Promise<void> {
  await shell("sync");
}

export function filesIn(folder: string): { path: string; size: number }[] {
  return readdirSync(folder, { withFileTypes: true })
    .sort((a, b) => (a.name < b.name ? -1 : 1))
    .flatMap((entry) => {
      const path = join(folder, entry.name);
      return entry.isDirectory() ? filesIn(path) : entry.isFile() ? [{ path, size: lstatSync(path).size }] : [];
    });
}

export function bytesIn(folder: string): number {
  return filesIn(folder).reduce((sum, file) => sum + file.size, 0);
}

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return ((sorted[(sorted.length - 1) >> 1] as number) + (sorted[sorted.length >> 1] as number)) / 2;
}
