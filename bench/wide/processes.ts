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

interface Usage {
  pid: number;
  ownMs: number;
  /** Of the children that it has seen end. */
  endedMs: number;
  children: Usage[];
}

function usageOf(pid: number): Usage {
  const threads = unlessGone([], () => readdirSync(`/proc/${pid}/task`)).map((id) => `/proc/${pid}/task/${id}`);
  const ticks = numbers(`/proc/${pid}/stat`).slice(11, 15);
  // The scheduler counts in nanoseconds, but only the ticks include threads that have ended.
  const scheduled = sum(threads.map((thread) => numbers(`${thread}/schedstat`)[0] ?? 0)) / 1e6;
  return {
    pid,
    ownMs: Math.max(scheduled, sum(ticks.slice(0, 2)) * MS_PER_TICK),
    endedMs: sum(ticks.slice(2)) * MS_PER_TICK,
    children: threads.flatMap((thread) => numbers(`${thread}/children`)).map(usageOf),
  };
}

function msSince(before: Usage | undefined, now: Usage): number {
  if (!before) return now.ownMs + now.endedMs + sum(now.children.map((child) => msSince(undefined, child)));
  const among = ({ children }: Usage, pid: number): Usage | undefined => children.find((child) => child.pid === pid);
  // A child that ends adds its whole life to its parent's count. A sandbox that is killed adds less.
  const ended = before.children.filter(({ pid }) => !among(now, pid)).map((child) => msSince(undefined, child));
  return (
    Math.max(0, now.ownMs - before.ownMs) +
    Math.max(0, now.endedMs - before.endedMs - sum(ended)) +
    sum(now.children.map((child) => msSince(among(before, child.pid), child)))
  );
}

/** Returns a function that says how many milliseconds these processes, and all that they start, have used since. */
export function watchProcessor(pids: number[]): () => number {
  const before = pids.map(usageOf);
  return () => sum(before.map((usage) => msSince(usage, usageOf(usage.pid))));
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
