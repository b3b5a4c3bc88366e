import { setTimeout as sleep } from "node:timers/promises";

/** Waits for something that no event announces, and returns it. The limit only ends a wait that has hung. */
export async function until<T>(look: () => T | Promise<T>, limitMs = 100_000): Promise<NonNullable<T>> {
  const deadline = Date.now() + limitMs;
  for (;;) {
    const found = await look();
    if (found) return found;
    if (Date.now() > deadline) throw new Error(`This never came true: ${look}`);
    await sleep(20);
  }
}
