// What processes have used, as Linux tells it.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";

const MS_PER_TICK = 10;

/** What `read` gives, or `gone` if the process or thread has ended meanwhile. */
function unlessGone<T>(gone: T, read: () => T): T {
  try {
    return read();
  } catch (error) {
    if (["ENOENT", "ESRCH"].includes(String((error as NodeJS.ErrnoException).code))) return gone;
    throw error;
  }
}

function numbers(file: string): number[] {
  return unlessGone("", () => readFileSync(file, "utf8"))
    .replace(/^.*\) /s, "")
    .split(" ")
    .filter(Boolean)
    .map(Number);
}

function sum(values: number[]): number {
  return values.reduce((total, value) => total + value, 0);
}

/** The processor time of a process and of all that it has started, in milliseconds. */
export function processorMs(pid: number): number {
  const threads = unlessGone([], () => readdirSync(`/proc/${pid}/task`)).map((id) => `/proc/${pid}/task/${id}`);
  const ticks = numbers(`/proc/${pid}/stat`).slice(11, 15);
  // The scheduler counts in nanoseconds, but only the ticks include threads that have ended.
  const scheduled = sum(threads.map((thread) => numbers(`${thread}/schedstat`)[0] ?? 0)) / 1e6;
  const own = Math.max(scheduled, sum(ticks.slice(0, 2)) * MS_PER_TICK);
  const children = threads.flatMap((thread) => numbers(`${thread}/children`));
  return own + sum(ticks.slice(2)) * MS_PER_TICK + sum(children.map(processorMs));
}

function peakBytes(pid: number): number {
  return Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]) * 1024;
}

/** Returns a function that says how far the process's resident memory has risen above what it is now. */
export function watchMemory(pid: number): () => number {
  writeFileSync(`/proc/${pid}/clear_refs`, "5");
  const before = peakBytes(pid);
  return () => Math.max(0, peakBytes(pid) - before);
}
