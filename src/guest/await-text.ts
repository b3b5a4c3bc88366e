import { open } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";

/** A file is searched from this far before its end, which keeps the cost of a step apart from the thread's length. */
const TAIL_BYTES = 32 * 1024 * 1024;
const FIRST_TAIL_BYTES = 256 * 1024;

/** The complete lines in the last `maxBytes` of a file. */
async function tail(path: string, maxBytes: number): Promise<Buffer> {
  const file = await open(path);
  try {
    const { size } = await file.stat();
    const length = Math.min(size, maxBytes);
    const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(length), 0, length, size - length);
    return buffer.subarray(0, buffer.subarray(0, bytesRead).lastIndexOf("\n") + 1);
  } finally {
    await file.close();
  }
}

/** Whether each text turned up in a complete line of the file before the time ran out. */
export async function awaitText(path: string, texts: string[], timeoutMs: number): Promise<boolean> {
  const started = performance.now();
  let missing = texts;
  for (let waited = 0; waited < timeoutMs; waited = performance.now() - started) {
    const lines = await tail(path, waited < 200 ? FIRST_TAIL_BYTES : TAIL_BYTES).catch(() => Buffer.alloc(0));
    missing = missing.filter((text) => !lines.includes(text));
    if (missing.length === 0) return true;
    await sleep(waited < 200 ? 4 : 50);
  }
  return false;
}
