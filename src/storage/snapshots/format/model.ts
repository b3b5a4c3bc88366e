// The stored format's nouns and bounds. docs/snapshot-format.md is their specification: none of them may change.
import { CheckpointDamaged } from "../../../platform/errors.js";

export const MAX_NAME_BYTES = 255;
/** Leaves 255 of Linux's 4,095 bytes for the path of the folder that a snapshot is restored into. */
export const MAX_PATH_BYTES = 3840;
export const MAX_TARGET_BYTES = 4095;
export const MAX_BLOCK_BYTES = 8 * 1024 * 1024;
export const MAX_PAGE_ROWS = 256;
export const MAX_LEVEL = 9;
/** Holds for every chunk but a file's last, so the number of chunks follows from a snapshot's size. */
export const MIN_CHUNK_BYTES = 4096;
export const MAX_MTIME_SECONDS = 9e9;
export const MAX_PACKS = 100_000;
export const MAX_SKIPPED = 100;

/** A pack's name. The digest is empty while the pack is still being filled. */
export interface PackName {
  digest: string;
}

/** One zstd frame in a pack. */
export interface Block {
  pack: PackName;
  offset: number;
  length: number;
  /** The length after decompression. */
  size: number;
  /** The SHA-256 of the frame. */
  digest: string;
}

/** A stretch of a file. One with no block is all zeros, and its id is empty. */
export interface Chunk {
  /** The SHA-256 of the bytes. */
  id: string;
  length: number;
  block: Block | undefined;
  /** Where the bytes start in the decompressed block. */
  offset: number;
}

export type EntryType = "file" | "directory" | "symlink";

/** One row of the file list. Paths and targets are raw: one character for each byte. */
export interface TreeEntry {
  path: string;
  type: EntryType;
  mode: number;
  /** Microseconds since 1970. */
  mtime: number;
  size: number;
  chunks: readonly Chunk[];
  sparse: boolean;
  /** The path of the first of the hard links to this file, or empty. */
  link: string;
  target: string;
}

export const NO_CHUNKS: readonly Chunk[] = [];

export interface Child {
  /** The path of the first entry beneath the page. */
  first: string;
  block: Block;
}

/** A part of the file list: entries at level 0, and pages of the level below at any other. */
export interface Page extends Child {
  level: number;
  entries: readonly TreeEntry[];
  children: readonly Child[];
  /** The page's frame, as it is in the pack. */
  frame: Uint8Array;
}

/** What `Snapshot.root` holds. */
export interface Root {
  mode: number;
  mtime: number;
  page: { pack: string; offset: number; length: number; size: number; digest: string } | null;
}

export function rootBlock({ page }: Root): Block | undefined {
  return page ? { ...page, pack: { digest: page.pack } } : undefined;
}

/** Equal for two blocks only if they mean the same. The digest is not enough, since a page can refer to its own pack. */
export function blockKey({ pack, offset, length, size, digest }: Block): string {
  return `${pack.digest}:${offset}:${length}:${size}:${digest}`;
}

export function isValidBlockSize(length: number, size: number): boolean {
  return size > 0 && size <= MAX_BLOCK_BYTES && length > 0 && length <= size + (size >> 7) + 512;
}

export function sameContents(a: readonly Chunk[], b: readonly Chunk[]): boolean {
  return a.length === b.length && a.every(({ id, length }, i) => id === b[i]?.id && length === b[i].length);
}

/** Whether a file may be made as a hard link to `first`. When it may not, its own row still describes it fully. */
export function canShareInode(first: TreeEntry, other: TreeEntry): boolean {
  return first.mode === other.mode && first.mtime === other.mtime && sameContents(first.chunks, other.chunks);
}

export function damaged(problem: string): CheckpointDamaged {
  return new CheckpointDamaged(`Checkpoint is damaged: ${problem}. Use an earlier checkpoint.`);
}
