/** An immutable object of compressed blocks, named by the SHA-256 of its bytes. */
export interface PackRef {
  digest: string;
  size: number;
}

/** An entry that a snapshot cannot hold, such as a socket. */
export interface SkippedEntry {
  path: string;
  reason: string;
}

/** One state of a folder, as plain JSON. */
export interface Snapshot {
  format: 1;
  /** Where the file list starts. Only this module looks inside it. */
  root: unknown;
  /** Every pack that a restore needs. */
  packs: PackRef[];
  /** The size of the files' contents before compression. */
  bytes: number;
  entries: number;
  /** The first of the `skippedCount` skipped entries. */
  skipped: SkippedEntry[];
  skippedCount: number;
}

/** A folder with nothing in it. */
export const EMPTY_SNAPSHOT: Snapshot = {
  format: 1,
  root: { mode: 0o755, mtime: 0, page: null },
  packs: [],
  bytes: 0,
  entries: 0,
  skipped: [],
  skippedCount: 0,
};

export interface SnapshotLimits {
  maxBytes: number;
  maxEntries: number;
}

export const DEFAULT_LIMITS: SnapshotLimits = { maxBytes: 1024 ** 3, maxEntries: 500_000 };

/** No pack is larger, so whoever receives one can refuse more. */
export const MAX_PACK_BYTES = 16 * 1024 * 1024;

export interface PackSource {
  /** Exactly `length` bytes of a pack. They are not yet verified. */
  read(digest: string, offset: number, length: number): Promise<Uint8Array>;
}

export interface PackSink {
  /** Resolves once the pack is durable. May be given a pack that it already has. */
  put(digest: string, bytes: Uint8Array): Promise<void>;
}

/** A file, folder or link in a snapshot. A byte of a name that is not UTF-8 appears as U+DC00 plus the byte. */
export interface Entry {
  path: string;
  name: string;
  type: "file" | "directory" | "symlink";
  /** Zero for anything but a file. */
  size: number;
  /** The permission bits. */
  mode: number;
  /** In ISO 8601. */
  mtime: string;
  target?: string;
  /** Given by a walk. Two entries with the same one have the same contents or target. */
  fingerprint?: string;
}

/** The contents of the file at a path, or bytes that are given as one character each. */
export type Part = { file: string } | { raw: string };
