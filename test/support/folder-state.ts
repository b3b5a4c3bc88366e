import { createCipheriv } from "node:crypto";
import { lstatSync, mkdirSync, readdirSync, readFileSync, readlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { temporaryFolder } from "./folders.js";
import { digestOf } from "./objects.js";

/** A path on disk, from a relative one that has one character for each byte. */
export function bytePath(root: string, path: string): Buffer {
  return Buffer.concat([Buffer.from(`${root}/`), Buffer.from(path, "latin1")]);
}

/**
 * All that a restore must reproduce, by path, found with none of the engine's code. Times are rounded to `tick`
 * nanoseconds, and a hard link is shown by the first of its names.
 */
export function folderState(root: string, tick = 1_000_000_000n): Record<string, string> {
  const state: Record<string, string> = Object.create(null);
  const firstNames = new Map<bigint, string>();
  const visit = (path: string) => {
    const file = bytePath(root, path);
    const stat = lstatSync(file, { bigint: true });
    const details = `${(stat.mode & 0o7777n).toString(8)} ${stat.mtimeNs / tick}`;
    if (stat.isSymbolicLink()) {
      state[path] = `link ${stat.mtimeNs / tick} ${readlinkSync(file, "latin1")}`;
    } else if (stat.isFile()) {
      if (!firstNames.has(stat.ino)) firstNames.set(stat.ino, path);
      state[path] = `file ${details} ${digestOf(readFileSync(file))} ${firstNames.get(stat.ino)}`;
    } else if (stat.isDirectory()) {
      if (path) state[path] = `folder ${details}`;
      for (const name of readdirSync(file, "latin1").sort()) visit(path ? `${path}/${name}` : name);
    } else {
      state[path] = "special";
    }
  };
  visit("");
  return state;
}

export function writeFiles(root: string, files: Record<string, string | Uint8Array>): string {
  for (const [path, contents] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), contents);
  }
  return root;
}

export function folderWith(files: Record<string, string | Uint8Array>, folder = temporaryFolder()): string {
  return writeFiles(folder, files);
}

/** Bytes that do not compress, and are the same for the same seed. */
export function noise(length: number, seed = 0): Buffer {
  const key = Buffer.alloc(16);
  key.writeUInt32LE(seed);
  return createCipheriv("aes-128-ctr", key, Buffer.alloc(16)).update(Buffer.alloc(length));
}

/** Files with distinct contents, a hundred to a folder. */
export function manyFiles(count: number, size: number, prefix = "files"): Record<string, Uint8Array> {
  const bytes = noise(count * size, count);
  const name = (i: number) => `${prefix}/${Math.floor(i / 100)}/file-${i}.bin`;
  return Object.fromEntries(
    Array.from({ length: count }, (_, i) => [name(i), bytes.subarray(i * size, (i + 1) * size)]),
  );
}

/** Lets the clock move on until the stat cache trusts what was just written. */
export function untilSettled(): Promise<void> {
  return delay(40);
}
