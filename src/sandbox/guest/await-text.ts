import { open, stat } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";

/** At first only the end of the file is searched, which keeps the cost of a step apart from the thread's length. */
const BLOCK_BYTES = 256 * 1024;
/** After this long the texts may be further back, before lines that hold whole files. */
const END_ONLY_MS = 200;

/** Takes out of `missing` the texts that are in complete lines between `start` and `end`. It reads backwards. */
async function crossOff(path: string, missing: Set<string>, start: number, end: number): Promise<void> {
  const overlap = Math.max(...[...missing].map((text) => Buffer.byteLength(text)));
  const buffer = Buffer.allocUnsafe(BLOCK_BYTES + overlap);
  const file = await open(path);
  try {
    let complete = false;
    for (let to = end; to > start && missing.size > 0; to -= BLOCK_BYTES) {
      const from = Math.max(0, to - buffer.length);
      const { bytesRead } = await file.read(buffer, 0, to - from, from);
      const length: number = complete ? bytesRead : buffer.subarray(0, bytesRead).lastIndexOf("\n") + 1;
      complete ||= length > 0;
      for (const text of missing) if (buffer.subarray(0, length).includes(text)) missing.delete(text);
    }
  } finally {
    await file.close();
  }
}

/**
 * Whether each text turned up in a complete line of the file before it had stood still for `timeoutMs`.
 * Time in which its writer is frozen does not count.
 */
export async function awaitText(
  path: string,
  texts: string[],
  timeoutMs: number,
  isFrozen = (): boolean => false,
): Promise<boolean> {
  const started = performance.now();
  const missing = new Set(texts);
  let grewAt = started;
  let searched = 0;
  while (missing.size > 0) {
    const early = performance.now() - started < END_ONLY_MS;
    const { size } = await stat(path).catch(() => ({ size: 0 }));
    if (size !== searched) {
      await crossOff(path, missing, early ? Math.max(0, size - BLOCK_BYTES) : 0, size).catch(() => {});
      if (!early) searched = size;
      grewAt = performance.now();
    } else if (isFrozen()) {
      grewAt = performance.now();
    } else if (!early && performance.now() - grewAt > timeoutMs) {
      return false;
    }
    if (missing.size > 0) await sleep(early ? 4 : 50);
  }
  return true;
}
