import { createHash, randomBytes } from "node:crypto";
import type { CheckpointStore } from "../../src/storage/stores/checkpoint-store.js";

export function digestOf(bytes: Uint8Array): string {
  return createHash("sha256").update(bytes).digest("hex");
}

/** Stores random bytes under a key that is named after their digest. */
export async function putRandom(
  store: CheckpointStore,
  size: number,
): Promise<{ key: string; bytes: Buffer; sha256: string }> {
  const bytes = randomBytes(size);
  const sha256 = digestOf(bytes);
  const key = `library/${sha256}`;
  await store.put(key, bytes, sha256);
  return { key, bytes, sha256 };
}

export async function collect<T>(items: AsyncIterable<T>): Promise<T[]> {
  const all: T[] = [];
  for await (const item of items) all.push(item);
  return all;
}
