import { randomBytes } from "node:crypto";
import { describe, expect, onTestFinished, test } from "vitest";
import { temporaryFolder } from "../../../test/support/folders.js";
import { createBucket } from "../../../test/support/minio.js";
import { collect, digestOf } from "../../../test/support/objects.js";
import { createDatabase } from "../../../test/support/postgres.js";
import { storeConformance } from "../../testing/store-conformance.js";
import { CachedCheckpointStore } from "./cache.js";
import type { CheckpointStore } from "./checkpoint-store.js";
import { MAX_OBJECT_BYTES } from "./contract.js";
import { FileCheckpointStore } from "./file.js";
import { PostgresCheckpointStore } from "./postgres.js";
import { S3CheckpointStore } from "./s3.js";

const file = () => new FileCheckpointStore({ directory: temporaryFolder() });
const stores: Record<string, () => CheckpointStore | Promise<CheckpointStore>> = {
  file,
  postgres: async () => new PostgresCheckpointStore({ url: await createDatabase() }),
  s3: async () => new S3CheckpointStore({ ...(await createBucket()), prefix: "team a/checkpoints" }),
  cache: () => new CachedCheckpointStore(file(), { directory: temporaryFolder(), maxBytes: 32 * 2 ** 20 }),
};

describe.each(Object.entries(stores))("the %s store", (_name, createStore) => {
  for (const { name, run } of storeConformance(createStore)) test(name, run);

  test("refuses keys, sizes, digests and spans outside the contract", async () => {
    const store = await createStore();
    onTestFinished(() => store.close());
    const bytes = randomBytes(4);
    const tooLong = `${"a/".repeat(256)}a`;
    for (const key of ["", "/a", "a/", "a//b", "../a", "a/.b", "A", "a b", "a\0", "a\n", "a".repeat(256), tooLong]) {
      for (const call of [
        store.put(key, bytes, digestOf(bytes)),
        store.get(key),
        store.head(key),
        store.delete([key]),
      ]) {
        await expect(call).rejects.toThrow(/is not an object key/);
      }
    }
    await expect(store.put("a", Buffer.alloc(MAX_OBJECT_BYTES + 1), digestOf(bytes))).rejects.toThrow(
      /limit of 64 MiB/,
    );
    await expect(store.put("a", bytes, "abc")).rejects.toThrow(/must be a SHA-256/);
    for (const [offset, length] of [
      [-1, 1],
      [0, 0.5],
      [Number.NaN, 1],
      [0, MAX_OBJECT_BYTES + 1],
    ] as const) {
      await expect(store.get("a", { offset, length })).rejects.toThrow(/whole numbers/);
    }
    for (const prefix of ["", "../", "/", "a\0"]) expect(await collect(store.list(prefix))).toEqual([]);
  });
});
