import { expect, test } from "vitest";
import { CheckpointDamaged, CheckpointObjectNotFound } from "../platform/errors.js";
import type { ByteRange, CheckpointStore, StoredObject } from "../storage/stores/checkpoint-store.js";
import { storeConformance } from "./store-conformance.js";

class MemoryStore implements CheckpointStore {
  readonly location = "memory";
  readonly objects = new Map<string, Uint8Array>();

  async open() {}
  async close() {}
  async put(key: string, bytes: Uint8Array, _sha256: string) {
    this.objects.set(key, new Uint8Array(bytes));
  }
  async get(key: string, range?: ByteRange): Promise<Uint8Array> {
    const bytes = this.objects.get(key);
    if (!bytes) throw new CheckpointObjectNotFound(key);
    const { offset, length } = range ?? { offset: 0, length: bytes.length };
    if (offset + length > bytes.length) throw new CheckpointDamaged(key);
    return bytes.slice(offset, offset + length);
  }
  async head(key: string) {
    const bytes = this.objects.get(key);
    return bytes && { size: bytes.length };
  }
  async delete(keys: readonly string[]) {
    for (const key of keys) this.objects.delete(key);
  }
  async *list(prefix: string): AsyncIterable<StoredObject> {
    for (const [key, { length }] of this.objects) {
      if (key.startsWith(prefix)) yield { key, size: length, modified: new Date() };
    }
  }
}

test("a store written from the contract alone passes, and is closed after each case", async () => {
  let closed = 0;
  const cases = storeConformance(() => Object.assign(new MemoryStore(), { close: async () => void closed++ }));
  for (const { run } of cases) await run();
  expect(closed).toBe(cases.length);
});

/** Replaces methods of a sound store. Both share `objects`. */
type Flaw = (sound: MemoryStore) => Partial<CheckpointStore>;

test.each<[string, RegExp, Flaw]>([
  ["ignores ranges", /exactly the span/, (sound) => ({ get: (key) => sound.get(key) })],
  [
    "returns a short span",
    /past the end/,
    (sound) => ({ get: async (key, range) => (await sound.get(key)).slice(range?.offset) }),
  ],
  [
    "throws its own errors",
    /missing object/,
    (sound) => ({ get: (key) => sound.get(key).catch(() => Promise.reject(new Error(key))) }),
  ],
  [
    "stores a view's whole buffer",
    /view/,
    (sound) => ({ put: (key, bytes, sha) => sound.put(key, new Uint8Array(bytes.buffer), sha) }),
  ],
  [
    "cuts large objects",
    /64 MiB/,
    (sound) => ({ put: (key, bytes, sha) => sound.put(key, bytes.subarray(0, 2 ** 24), sha) }),
  ],
  [
    "never overwrites",
    /damaged copy/,
    (sound) => ({ put: async (key, ...rest) => (sound.objects.has(key) ? undefined : sound.put(key, ...rest)) }),
  ],
  ["deletes one page only", /more than a page/, (sound) => ({ delete: (keys) => sound.delete(keys.slice(0, 1000)) })],
  [
    "lists whole folders only",
    /by prefix/,
    (sound) => ({ list: (prefix) => sound.list(prefix.replace(/[^/]*$/, "")) }),
  ],
  ["leaves its probe", /leaves nothing/, (sound) => ({ open: () => sound.put("probe", new Uint8Array(), "") })],
  [
    "writes in place",
    /all of an object or none/,
    (sound) => ({
      async put(key, bytes, sha256) {
        await sound.put(key, bytes.subarray(0, 100), sha256);
        await new Promise(setImmediate);
        await sound.put(key, bytes, sha256);
      },
    }),
  ],
])("a store that %s fails", async (_flaw, caseName, flaw) => {
  const cases = storeConformance(() => {
    const sound = new MemoryStore();
    return Object.assign(new MemoryStore(), { objects: sound.objects }, flaw(sound));
  });
  await expect(cases.find(({ name }) => caseName.test(name))?.run()).rejects.toMatchObject({ code: "ERR_ASSERTION" });
});
