// Makes the files of a new embedded database from a copy that the build made, since `initdb` takes seconds.
import { mkdir, open, readFile, rename, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { brotliDecompress } from "node:zlib";

/**
 * See scripts/build-database.mjs. It has no schema: an installation's identity comes from its first migration.
 * The path holds from src/ as from dist/.
 */
const EMPTY_DATABASE = new URL("../../../dist/bundles/empty-database.br", import.meta.url);
const FILES_AT_ONCE = 64;

interface Contents {
  folders: string[];
  files: { path: string; start: number; end: number }[];
}

/** Flushes a folder, or a file once it has been given `content`. */
async function flush(path: string, content?: Uint8Array): Promise<void> {
  const handle = await open(path, content ? "w" : "r");
  try {
    if (content) await handle.writeFile(content);
    await handle.sync();
  } finally {
    await handle.close();
  }
}

/** Builds the database beside its place and renames it, so that a crash never leaves half of one. */
export async function createDatabaseFiles(directory: string): Promise<void> {
  const archive = await promisify(brotliDecompress)(await readFile(EMPTY_DATABASE), { chunkSize: 1 << 22 });
  const bodies = archive.subarray(archive.indexOf("\n") + 1);
  const { folders, files }: Contents = JSON.parse(archive.toString("utf8", 0, archive.length - bodies.length));
  const staging = `${directory}.new`;
  await rm(staging, { recursive: true, force: true });
  for (const folder of folders) await mkdir(join(staging, folder), { recursive: true, mode: 0o700 });
  while (files.length > 0) {
    const batch = files.splice(0, FILES_AT_ONCE);
    await Promise.all(batch.map(({ path, start, end }) => flush(join(staging, path), bodies.subarray(start, end))));
  }
  await Promise.all(folders.map((folder) => flush(join(staging, folder))));
  await rename(staging, directory);
  await flush(dirname(directory));
}
