import { TidemarkError } from "../../../platform/errors.js";
import { MAX_PACK_BYTES, type Snapshot } from "../types.js";
import {
  damaged,
  isValidBlockSize,
  MAX_BLOCK_BYTES,
  MAX_MTIME_SECONDS,
  MAX_PACKS,
  MAX_SKIPPED,
  type Root,
} from "./model.js";

/** A path that is skipped for its length is longer than any entry's. */
const MAX_SKIPPED_PATH = 8192;
const MAX_REASON = 200;

function invalid(field: string, expected: string): Error {
  return damaged(`its ${field} must be ${expected}`);
}

function record(value: unknown, field: string, keys: readonly string[]): Record<string, unknown> {
  const isRecord = typeof value === "object" && value !== null && !Array.isArray(value);
  if (!isRecord || Object.keys(value).some((key) => !keys.includes(key))) {
    throw invalid(field, `an object with only ${keys.join(", ")}`);
  }
  return value as Record<string, unknown>;
}

function integer(value: unknown, field: string, min: number, max = Number.MAX_SAFE_INTEGER): number {
  if (typeof value === "number" && Number.isInteger(value) && value >= min && value <= max) return value;
  throw invalid(field, `a whole number from ${min} to ${max}`);
}

function digest(value: unknown, field: string): string {
  if (typeof value === "string" && /^[0-9a-f]{64}$/.test(value)) return value;
  throw invalid(field, "a SHA-256 in lower-case hex");
}

function text(value: unknown, field: string, max: number): string {
  if (typeof value === "string" && value.length <= max) return value;
  throw invalid(field, `a string of at most ${max} characters`);
}

function list(value: unknown, field: string, max: number): unknown[] {
  if (Array.isArray(value) && value.length <= max) return Array.from(value);
  throw invalid(field, `a list of at most ${max} items`);
}

function parseRoot(value: unknown): Root {
  const root = record(value, "root", ["mode", "mtime", "page"]);
  const mode = integer(root.mode, "root.mode", 0, 0o7777);
  const mtime = integer(root.mtime, "root.mtime", -MAX_MTIME_SECONDS * 1e6, MAX_MTIME_SECONDS * 1e6);
  if (root.page === null) return { mode, mtime, page: null };
  const fields = record(root.page, "root.page", ["pack", "offset", "length", "size", "digest"]);
  const page = {
    pack: digest(fields.pack, "root.page.pack"),
    offset: integer(fields.offset, "root.page.offset", 0, MAX_PACK_BYTES),
    length: integer(fields.length, "root.page.length", 1, MAX_PACK_BYTES),
    size: integer(fields.size, "root.page.size", 1, MAX_BLOCK_BYTES),
    digest: digest(fields.digest, "root.page.digest"),
  };
  if (!isValidBlockSize(page.length, page.size)) throw invalid("root.page.length", "in keeping with root.page.size");
  return { mode, mtime, page };
}

/** A snapshot whose shape has been checked. */
export interface ParsedSnapshot extends Snapshot {
  root: Root;
}

/** Checks the shape of a value from outside and returns a copy, with its keys in a fixed order. */
export function parseShape(value: unknown): ParsedSnapshot {
  const format = (value as { format?: unknown } | null | undefined)?.format;
  if (typeof format === "number" && format !== 1) {
    throw new TidemarkError(
      "UnknownSnapshotFormat",
      "invalid",
      `Checkpoint has format ${format}, and this version of Tidemark reads only format 1. Upgrade Tidemark.`,
    );
  }
  const fields = record(value, "snapshot", ["format", "root", "packs", "bytes", "entries", "skipped", "skippedCount"]);
  if (format !== 1) throw invalid("format", "1");
  const packs = list(fields.packs, "packs", MAX_PACKS).map((item) => {
    const pack = record(item, "packs[]", ["digest", "size"]);
    return {
      digest: digest(pack.digest, "packs[].digest"),
      size: integer(pack.size, "packs[].size", 1, MAX_PACK_BYTES),
    };
  });
  if (new Set(packs.map((pack) => pack.digest)).size < packs.length) throw invalid("packs", "distinct");
  const skipped = list(fields.skipped, "skipped", MAX_SKIPPED).map((item) => {
    const { path, reason } = record(item, "skipped[]", ["path", "reason"]);
    return {
      path: text(path, "skipped[].path", MAX_SKIPPED_PATH),
      reason: text(reason, "skipped[].reason", MAX_REASON),
    };
  });
  return {
    format,
    root: parseRoot(fields.root),
    packs,
    bytes: integer(fields.bytes, "bytes", 0),
    entries: integer(fields.entries, "entries", 0),
    skipped,
    skippedCount: integer(fields.skippedCount, "skippedCount", skipped.length),
  };
}
