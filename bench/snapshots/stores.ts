import type { CheckpointStore } from "../../src/storage/stores/checkpoint-store.js";
import { FileCheckpointStore } from "../../src/storage/stores/file.js";
import { PostgresCheckpointStore } from "../../src/storage/stores/postgres.js";
import { S3CheckpointStore } from "../../src/storage/stores/s3.js";
import type { Bucket } from "../../test/support/minio.js";

/** A store as plain JSON, so that another process can open it. */
export type StoreAddress = { directory: string } | { url: string } | Bucket;

export async function openStore(address: StoreAddress): Promise<CheckpointStore> {
  const store =
    "directory" in address
      ? new FileCheckpointStore(address)
      : "url" in address
        ? new PostgresCheckpointStore(address)
        : new S3CheckpointStore(address);
  await store.open();
  return store;
}

export async function storedBytes(address: StoreAddress): Promise<number> {
  const store = await openStore(address);
  let bytes = 0;
  for await (const { size } of store.list("")) bytes += size;
  await store.close();
  return bytes;
}
