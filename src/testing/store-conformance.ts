import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { CheckpointDamaged, CheckpointObjectNotFound } from "../platform/errors.js";
import { sha256 } from "../platform/sha256.js";
import type { CheckpointStore, StoredObject } from "../storage/stores/checkpoint-store.js";

export interface ConformanceCase {
  name: string;
  /** Rejects when the store breaks the contract. */
  run(): Promise<void>;
}

const MIB = 1024 * 1024;

/**
 * The checks that every `CheckpointStore` must pass, for any test runner. Each case calls `createStore` for a new,
 * empty store, and closes it. No case can prove that a write survives a power cut.
 */
export function storeConformance(createStore: () => CheckpointStore | Promise<CheckpointStore>): ConformanceCase[] {
  return Object.entries(checks).map(([name, check]) => ({
    name,
    async run() {
      const store = await createStore();
      try {
        await check(store);
      } finally {
        await store.close();
      }
    },
  }));
}

const checks: Record<string, (store: CheckpointStore) => Promise<void>> = {
  async "opens more than once and leaves nothing behind"(store) {
    await Promise.all([store.open(), store.open()]);
    assert.match(store.location, /\S/);
    assert.deepEqual(await keysOf(store, ""), []);
  },

  async "returns what was put, from empty to 64 MiB"(store) {
    for (const size of [0, 1, 65_536, MIB + 1, 64 * MIB]) {
      const bytes = randomBytes(size);
      assertSame(await store.get(await putPack(store, bytes)), bytes);
    }
  },

  async "stores only the bytes of a view, and keeps its own copy"(store) {
    const original = randomBytes(3000);
    const view = new Uint8Array(original).subarray(1000, 2000);
    const key = await putPack(store, view);
    view.fill(0);
    for (let read = 0; read < 3; read++) {
      const bytes = await store.get(key);
      assertSame(bytes, original.subarray(1000, 2000));
      bytes.fill(0);
    }
  },

  async "reads exactly the span asked for"(store) {
    const bytes = randomBytes(9 * MIB + 7);
    const key = await putPack(store, bytes);
    const offsets = [5, 0, 65_535, 262_144, 262_143, 4 * MIB - 1, bytes.length - 1, bytes.length];
    for (const offset of offsets) {
      for (const wanted of [1, 0, 2, 300_000, bytes.length]) {
        const length = Math.min(wanted, bytes.length - offset);
        assertSame(await store.get(key, { offset, length }), bytes.subarray(offset, offset + length));
      }
    }
  },

  async "reports a span past the end as damage"(store) {
    const key = await putPack(store, randomBytes(100));
    for (const [offset, length] of [
      [0, 101],
      [99, 2],
      [100, 1],
      [2 ** 40, 1],
    ] as const) {
      await assert.rejects(store.get(key, { offset, length }), CheckpointDamaged);
    }
    await assert.rejects(store.get(await putPack(store, randomBytes(0)), { offset: 0, length: 1 }), CheckpointDamaged);
  },

  async "reports a missing object"(store) {
    const present = await putPack(store, randomBytes(10));
    for (const key of ["absent", "packs/owner", `${present}0`, `packs/other/${sha256(randomBytes(1))}-1`]) {
      await assertMissing(store, key);
    }
  },

  async "describes an object"(store) {
    const bytes = randomBytes(300_001);
    const details = await store.head(await putPack(store, bytes));
    assert.equal(details?.size, bytes.length);
    if (details.sha256 !== undefined) assert.equal(details.sha256, sha256(bytes));
    assert.equal((await store.head(await putPack(store, randomBytes(0))))?.size, 0);
  },

  async "takes every form of key"(store) {
    const keys = ["a", "0/-/_", "dots/a.b..c", `${"l".repeat(255)}/${"o".repeat(200)}/${"n".repeat(55)}`];
    for (const key of keys) await put(store, key, Buffer.from(key));
    for (const key of keys) assertSame(await store.get(key), Buffer.from(key));
    assert.deepEqual(await keysOf(store, ""), keys.toSorted());
  },

  async "replaces a damaged copy"(store) {
    const bytes = randomBytes(600_000);
    const key = `packs/owner/${sha256(bytes)}-1`;
    await put(store, key, randomBytes(700_000));
    await store.get(key);
    await put(store, key, bytes);
    assertSame(await store.get(key), bytes);
    assert.equal((await store.head(key))?.size, bytes.length);
  },

  async "deletes only the keys named, and again without an error"(store) {
    const bytes = randomBytes(1000);
    const [gone, kept] = [await putPack(store, bytes, 1), await putPack(store, bytes, 10)];
    await store.get(gone);
    await store.delete([]);
    await store.delete([gone, "never/there", gone]);
    await store.delete([gone]);
    await assertMissing(store, gone);
    assertSame(await store.get(kept), bytes);
    await put(store, gone, bytes);
    assertSame(await store.get(gone), bytes);
  },

  async "lists by prefix, which need not end at a slash"(store) {
    for (const key of ["a/b/one", "a/b/two", "a/bc", "a_b/x", "axb/x", "b"]) await put(store, key, Buffer.from(key));
    assert.deepEqual(await keysOf(store, "a/b/"), ["a/b/one", "a/b/two"]);
    assert.deepEqual(await keysOf(store, "a/b"), ["a/b/one", "a/b/two", "a/bc"]);
    assert.deepEqual(await keysOf(store, "a_"), ["a_b/x"]);
    assert.deepEqual(await keysOf(store, "b"), ["b"]);
    for (const prefix of ["b/", "c", "a/c/"]) assert.deepEqual(await keysOf(store, prefix), []);
  },

  async "lists sizes and times"(store) {
    await putPack(store, randomBytes(1234));
    const [object] = await objectsOf(store, "packs/");
    assert.equal(object?.size, 1234);
    // Wide enough for a server with a poor clock, and narrow enough to catch seconds taken for milliseconds.
    assert.ok(Math.abs(object.modified.getTime() - Date.now()) < 86_400_000, "`modified` is not the time of the put");
  },

  async "lists and deletes more than a page of objects"(store) {
    const keys = Array.from({ length: 1050 }, (_, index) => `many/${index}`);
    for (let start = 0; start < keys.length; start += 50) {
      await Promise.all(keys.slice(start, start + 50).map((key) => put(store, key, Buffer.from(key))));
    }
    assert.deepEqual(await keysOf(store, "many/"), keys.toSorted());
    for await (const _ of store.list("many/")) break;
    await store.delete(keys);
    assert.deepEqual(await keysOf(store, ""), []);
  },

  async "shows a reader all of an object or none, while several write it"(store) {
    const bytes = randomBytes(5 * MIB);
    const key = `packs/owner/${sha256(bytes)}-1`;
    let writing = true;
    async function read(): Promise<void> {
      do {
        const seen = await store.get(key).catch((error: unknown) => {
          if (!(error instanceof CheckpointObjectNotFound)) throw error;
        });
        if (seen) assertSame(seen, bytes);
        await new Promise(setImmediate);
      } while (writing);
    }
    const writers = allOf([1, 2, 3, 4].map(() => put(store, key, bytes))).finally(() => {
      writing = false;
    });
    await allOf([writers, read(), read()]);
    assertSame(await store.get(key), bytes);
    assert.deepEqual(await keysOf(store, ""), [key]);
  },

  async "keeps an object while another with the same bytes is deleted"(store) {
    const bytes = randomBytes(300_000);
    let key = await putPack(store, bytes, 0);
    for (let generation = 1; generation <= 25; generation++) {
      [key] = await Promise.all([putPack(store, bytes, generation), store.delete([key])]);
      assertSame(await store.get(key), bytes);
    }
  },

  async "sweeps no finished object"(store) {
    const bytes = randomBytes(1000);
    const key = await putPack(store, bytes);
    assert.equal((await store.sweep?.(new Date(Date.now() + 86_400_000))) ?? 0, 0);
    assertSame(await store.get(key), bytes);
  },
};

function put(store: CheckpointStore, key: string, bytes: Uint8Array): Promise<void> {
  return store.put(key, bytes, sha256(bytes));
}

async function putPack(store: CheckpointStore, bytes: Uint8Array, generation = 1): Promise<string> {
  const key = `packs/owner/${sha256(bytes)}-${generation}`;
  await put(store, key, bytes);
  return key;
}

async function objectsOf(store: CheckpointStore, prefix: string): Promise<StoredObject[]> {
  const objects: StoredObject[] = [];
  for await (const object of store.list(prefix)) objects.push(object);
  return objects;
}

async function keysOf(store: CheckpointStore, prefix: string): Promise<string[]> {
  return (await objectsOf(store, prefix)).map(({ key }) => key).sort();
}

/** Like Promise.all, but nothing is still running when it rejects. */
async function allOf(tasks: Promise<void>[]): Promise<void> {
  await Promise.allSettled(tasks);
  await Promise.all(tasks);
}

/** Not deepEqual, whose report of a difference between large buffers takes minutes. */
function assertSame(actual: Uint8Array, expected: Uint8Array): void {
  assert.equal(actual.length, expected.length, `Read ${actual.length} bytes where ${expected.length} were expected`);
  assert.ok(Buffer.compare(actual, expected) === 0, "Read other bytes than were stored");
}

async function assertMissing(store: CheckpointStore, key: string): Promise<void> {
  await assert.rejects(store.get(key), CheckpointObjectNotFound);
  await assert.rejects(store.get(key, { offset: 0, length: 1 }), CheckpointObjectNotFound);
  assert.equal(await store.head(key), undefined);
}
