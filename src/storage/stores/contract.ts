// The parts of the contract in store.ts that every store enforces in the same way.

import { randomUUID } from "node:crypto";
import {
  CheckpointDamaged,
  CheckpointObjectNotFound,
  ConfigurationError,
  TidemarkError,
} from "../../platform/errors.js";
import { sha256 } from "../../platform/sha256.js";
import type { ByteRange, CheckpointStore } from "./checkpoint-store.js";

export const MAX_OBJECT_BYTES = 64 * 1024 * 1024;
const MAX_KEY_LENGTH = 512;

// 255 is the longest file name on common file systems, and so in object stores that are built on one.
const SEGMENT = /^[a-z0-9_-][a-z0-9._-]{0,254}$/;

export function isKey(key: string): boolean {
  return key.length <= MAX_KEY_LENGTH && key.split("/").every((segment) => SEGMENT.test(segment));
}

/** Whether any key can start with `prefix`. */
export function isKeyPrefix(prefix: string): boolean {
  return prefix === "" || isKey(prefix.endsWith("/") ? prefix.slice(0, -1) : prefix);
}

export function invalidStoreRequest(message: string): TidemarkError {
  return new TidemarkError("InvalidStoreRequest", "invalid", message);
}

export function checkKey(key: string): void {
  if (typeof key === "string" && isKey(key)) return;
  throw invalidStoreRequest(
    `${JSON.stringify(String(key).slice(0, 100))} is not an object key. A key has up to ${MAX_KEY_LENGTH} characters: ` +
      'segments of 1 to 255 of [a-z0-9._-] joined by "/", none starting with a dot.',
  );
}

export function checkPut(key: string, bytes: Uint8Array, sha256: string): void {
  checkKey(key);
  if (!(bytes instanceof Uint8Array)) throw invalidStoreRequest(`The contents of ${key} must be a Uint8Array.`);
  if (bytes.length > MAX_OBJECT_BYTES) {
    throw invalidStoreRequest(`Object ${key} has ${bytes.length} bytes, over the limit of 64 MiB.`);
  }
  if (!/^[0-9a-f]{64}$/.test(sha256)) {
    throw invalidStoreRequest(`The digest of ${key} must be a SHA-256 in 64 lower-case hex digits.`);
  }
}

export function checkGet(key: string, range: ByteRange | undefined): void {
  checkKey(key);
  if (!range) return;
  const { offset, length } = range;
  if (![offset, length].every((value) => Number.isSafeInteger(value) && value >= 0) || length > MAX_OBJECT_BYTES) {
    throw invalidStoreRequest(
      `Cannot read ${length} bytes at offset ${offset} of ${key}. ` +
        "Both must be whole numbers from zero, and the length at most 64 MiB.",
    );
  }
}

/** The span that a read covers in an object of `size` bytes. */
export function spanOf(location: string, key: string, size: number, range: ByteRange | undefined): ByteRange {
  if (size > MAX_OBJECT_BYTES) throw objectDamaged(location, key, `it has ${size} bytes, over the limit of 64 MiB`);
  if (range && range.offset + range.length > size) throw objectTooShort(location, key, range);
  return range ?? { offset: 0, length: size };
}

export function objectNotFound(location: string, key: string): CheckpointObjectNotFound {
  return new CheckpointObjectNotFound(`Object ${key} is not in the checkpoint store ${location}.`);
}

export function objectDamaged(location: string, key: string, reason: string): CheckpointDamaged {
  return new CheckpointDamaged(`Object ${key} in the checkpoint store ${location} is damaged: ${reason}.`);
}

export function objectTooShort(location: string, key: string, range: ByteRange): CheckpointDamaged {
  return objectDamaged(location, key, `it ends before byte ${range.offset + range.length}`);
}

/** How a store repeats a request: four tries, with delays that grow and add up to at most 2.1 seconds. */
export const REQUEST_TRIES = {
  tries: 4,
  delayMs: (failures: number): number => 100 * 4 ** (failures - 1) * (0.5 + Math.random() / 2),
};

export const MAX_TIMEOUT_MS = 3_600_000;

/** Checks a setting that is a count of bytes or milliseconds. */
export function checkSetting(name: string, value: number, max: number): number {
  if (Number.isSafeInteger(value) && value > 0 && value <= max) return value;
  throw new ConfigurationError(`${name} must be a whole number from 1 to ${max}, not ${String(value)}.`);
}

/** Writes, reads, lists and deletes a small object under `probes/`, so that a missing permission shows at once. */
export async function probe(store: CheckpointStore): Promise<void> {
  const key = `probes/${randomUUID()}`;
  const bytes = Buffer.from(key);
  await store.put(key, bytes, sha256(bytes));
  try {
    const listed: string[] = [];
    for await (const object of store.list(key)) listed.push(object.key);
    if (!listed.includes(key) || !bytes.equals(await store.get(key))) {
      throw new ConfigurationError(
        `The checkpoint store ${store.location} did not list and return an object that it had just accepted. ` +
          "Use storage with read-after-write consistency.",
      );
    }
  } catch (error) {
    await store.delete([key]).catch(() => {});
    throw error;
  }
  await store.delete([key]);
}
