// Describes what a capture leaves out because of its limits.
import { type Item, isFolder, sizeOf } from "../disk/item.js";
import type { TreeEntry } from "../format/model.js";
import { parentOf, toText } from "../format/paths.js";
import { type LeftOut, MAX_NAMED, type Omission, OVER_LIMIT } from "../left-out.js";
import { findEntry } from "../tree/tree.js";
import type { SkippedEntry, SnapshotLimits } from "../types.js";
import { MAX_FILE_BYTES } from "./chunker.js";
import type { Choice } from "./fit.js";
import { RANKS } from "./ranks.js";

/** A file, or a folder of which nothing is kept. */
interface Piece {
  path: string;
  bytes: number;
  entries: number;
  /** The best of any item in it. */
  rank: number;
}

function piecesOf({ seen, kept, rankOf }: Choice): Piece[] {
  const pieces: Piece[] = [];
  let open: Piece | undefined;
  for (const item of seen.items) {
    if (kept.has(item)) continue;
    if (!open || !item.path.startsWith(`${open.path}/`)) {
      open = { path: item.path, bytes: 0, entries: 0, rank: RANKS.ignored };
      pieces.push(open);
    }
    open.bytes += sizeOf(item);
    open.entries++;
    open.rank = Math.min(open.rank, rankOf(item.path));
  }
  return pieces;
}

/** Where many pieces lie side by side, their folder says more than the names of a few. */
function summarise(pieces: Piece[]): Omission["largest"] {
  const byFolder = new Map<string, Piece[]>();
  for (const piece of pieces) {
    const folder = parentOf(piece.path);
    if (!byFolder.get(folder)?.push(piece)) byFolder.set(folder, [piece]);
  }
  return [...byFolder].flatMap(([folder, some]): Omission["largest"] => {
    if (some.length <= MAX_NAMED)
      return some.map(({ path, bytes, entries }) => ({ path: toText(path), bytes, entries, inPart: false }));
    const total = (field: "bytes" | "entries"): number => some.reduce((sum, piece) => sum + piece[field], 0);
    return [{ path: toText(folder), bytes: total("bytes"), entries: total("entries"), inPart: true }];
  });
}

function reasonFor({ rank }: Piece): string {
  if (rank === RANKS.ignored) return OVER_LIMIT.ignored;
  return rank === RANKS.tracked ? OVER_LIMIT.tracked : OVER_LIMIT.other;
}

/** `before` is the parent's file list, and `since` the time from which a change counts as new. */
export function describeOmissions(
  choice: Choice,
  { maxBytes, maxEntries }: SnapshotLimits,
  before: readonly TreeEntry[],
  since: number,
): { leftOut: LeftOut; skipped: SkippedEntry[] } {
  const { seen, kept, rankOf } = choice;
  const weight = ({ bytes, entries }: Pick<Piece, "bytes" | "entries">): number =>
    bytes / (maxBytes + 1) + entries / (maxEntries + 1);
  const pieces = piecesOf(choice).sort((a, b) => weight(b) - weight(a));
  const omission = (some: Piece[]): Omission => {
    const rows = summarise(some).sort((a, b) => weight(b) - weight(a));
    return { largest: rows.slice(0, MAX_NAMED), count: rows.length };
  };
  const isNew = (item: Item): boolean => {
    if (kept.has(item) || rankOf(item.path) === RANKS.ignored) return false;
    // A folder also changes when some of the excess is deleted from it.
    const isLeaf = !isFolder(item) || !seen.listings.get(item.path)?.items.length;
    return (isLeaf && item.ctimeMs >= since) || findEntry(before, item.path) !== undefined;
  };
  const limits: LeftOut["limits"] = [];
  if (seen.items.reduce((sum, item) => sum + sizeOf(item), 0) > maxBytes) limits.push("maxBytes");
  if (seen.items.length > maxEntries) limits.push("maxEntries");
  if (seen.items.some((item) => sizeOf(item) > MAX_FILE_BYTES)) limits.push("oneFile");
  // A snapshot lists only the first of these, and a patch must know every tracked one.
  const place = ({ rank }: Piece): number => (rank === RANKS.tracked ? -1 : rank);
  return {
    leftOut: {
      limits,
      ignored: omission(pieces.filter(({ rank }) => rank === RANKS.ignored)),
      others: omission(pieces.filter(({ rank }) => rank !== RANKS.ignored)),
      isNew: seen.items.some(isNew),
    },
    skipped: pieces
      .sort((a, b) => place(a) - place(b))
      .map((piece) => ({ path: piece.path, reason: reasonFor(piece) })),
  };
}
