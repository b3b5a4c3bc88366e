import type { Item } from "../disk/item.js";
import { hashText, isBeneath, nameOf } from "../format/paths.js";

const KIB = 1024;
const LARGE_FILE_BYTES = 1024 * KIB;
const MIN_BATCH_BYTES = 640 * KIB;
const MEAN_EXTRA_BYTES = 512 * KIB;
const MAX_BATCH_BYTES = 3072 * KIB;
/** What a file counts for besides its size, which bounds the number of tiny files in a batch. */
const FILE_WEIGHT = 256;
/** A folder with this much new content, such as node_modules, shares no pack with what is around it. */
const OWN_PACKS_BYTES = 16 * 1024 * KIB;

/** Files that are read and compressed together. */
export interface Batch {
  files: Item[];
  bytes: number;
  startsPack: boolean;
}

/**
 * Groups files into batches. Boundaries depend only on the names and sizes nearby, so two folders with a run of the
 * same files get the same blocks for it, whatever else they hold.
 */
export function toBatches(files: readonly Item[]): Batch[] {
  const edges = largeFolderEdges(files);
  const batches: Batch[] = [];
  let open: Batch | undefined;
  let weight = 0;
  for (const [index, file] of files.entries()) {
    const large = file.size >= LARGE_FILE_BYTES;
    if (!open || large || edges.has(index)) {
      open = { files: [], bytes: 0, startsPack: edges.has(index) };
      batches.push(open);
      weight = 0;
    }
    open.files.push(file);
    open.bytes += file.size;
    weight += file.size + FILE_WEIGHT;
    const drawn = () => hashText(nameOf(file.path), file.size) % MEAN_EXTRA_BYTES < file.size + FILE_WEIGHT;
    if (large || weight >= MAX_BATCH_BYTES || (weight >= MIN_BATCH_BYTES && drawn())) open = undefined;
  }
  return batches;
}

/** The indexes at which the files of a large folder start and end. */
function largeFolderEdges(files: readonly Item[]): Set<number> {
  const edges = new Set<number>();
  const open: { path: string; index: number; bytesBefore: number }[] = [];
  let bytes = 0;
  for (let index = 0; index <= files.length; index++) {
    const path = files[index]?.path ?? "";
    for (let folder = open.at(-1); folder && !isBeneath(path, folder.path); folder = open.at(-1)) {
      if (bytes - folder.bytesBefore >= OWN_PACKS_BYTES) edges.add(folder.index).add(index);
      open.pop();
    }
    for (let end = path.indexOf("/", (open.at(-1)?.path.length ?? -1) + 1); end > 0; end = path.indexOf("/", end + 1)) {
      open.push({ path: path.slice(0, end), index, bytesBefore: bytes });
    }
    bytes += files[index]?.size ?? 0;
  }
  return edges;
}
