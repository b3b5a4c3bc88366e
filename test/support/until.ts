import { setTimeout as sleep } from "node:timers/promises";

/** Waits for something that no event announces, and returns it. The limit only ends a wait that has hung. */
export async function until<T>(look: () => T | Promise<T>, limitMs = 100_000): Promise<NonNullable<T>> {
  const began = Date.now();
  for (;;) {
    const found = await look();
    if (found) return found;
    const waited = Date.now() - began;
    if (waited > limitMs) throw new Error(`This never came true: ${look}`);
    // A look can cost a connection or a scan of /proc, so a long wait looks less often.
    await sleep(Math.min(20 + waited / 20, 200));
  }
}
