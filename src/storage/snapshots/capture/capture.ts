import { type Item, modeOf, mtimeOf } from "../disk/item.js";
import type { Place } from "../disk/lister.js";
import { FolderAccess } from "../disk/permissions.js";
import { type Scan, scan } from "../disk/scan.js";
import type { StatCache } from "../disk/stat-cache.js";
import { MAX_PACKS, MAX_SKIPPED, type TreeEntry } from "../format/model.js";
import { PackWriter } from "../format/pack-writer.js";
import { toText } from "../format/paths.js";
import type { ParsedSnapshot } from "../format/snapshot-shape.js";
import { loadCompress } from "../format/zstd.js";
import { type LeftOut, OVER_LIMIT, type Rank } from "../left-out.js";
import { describeExcess, type NamedLimits, tooLarge } from "../limits.js";
import { findEntry, type Tree } from "../tree/tree.js";
import { writeTree } from "../tree/tree-writer.js";
import type { PackSink, SkippedEntry } from "../types.js";
import { Shift } from "../workers/crew.js";
import { liveBytes, packsToRetire, SMALL_PACK_BYTES } from "./compaction.js";
import { ContentsReader } from "./contents.js";
import { EntryList } from "./entries.js";
import { chooseWhatFits } from "./fit.js";
import { KnownChunks } from "./known-chunks.js";
import { describeOmissions } from "./omissions.js";
import { assertWithinLimits, isOversize } from "./oversize.js";

/** When sizes change by this much, it pays to search the whole parent: files may have been moved or copied. */
const SEARCH_PARENT_BYTES = 256 * 1024;
/** A scan goes on this far past the limit, to find out which folders are to blame. */
const EXTRA_SCANNED_ITEMS = 100_000;

export interface CaptureOptions {
  place: Place;
  limits: NamedLimits;
  parent: Tree | undefined;
  /** The stats that the folder had when it held `parent`. */
  previous: Scan | undefined;
  /** With this, a folder over its limits is stored in part. Without, it is refused. */
  fitting: { rank: Rank; since: number } | undefined;
  sink: PackSink;
  onRead(): void;
  signal: AbortSignal;
}

interface Selection {
  found: Scan;
  list: EntryList;
  overLimit?: { leftOut: LeftOut; skipped: SkippedEntry[] };
}

interface Reading extends Selection {
  entries: TreeEntry[];
  retired: ReadonlySet<string>;
}

/** Makes a snapshot of the folder. The earlier cache stays valid unless this succeeds. */
export async function capture(options: CaptureOptions): Promise<{ cache: StatCache; leftOut: LeftOut | undefined }> {
  const { parent, limits } = options;
  const packs = new PackWriter(options.sink);
  const { found, list, overLimit, entries, retired } = await readFolder(options, packs);
  options.onRead();

  const { bytes } = list;
  // Only the first are listed, and what git ignores matters least.
  const isIgnored = ({ reason }: SkippedEntry): boolean => reason === OVER_LIMIT.ignored;
  const over = overLimit?.skipped ?? [];
  const skipped = over.filter((entry) => !isIgnored(entry)).concat(list.skipped, over.filter(isIgnored));
  const excess = describeExcess(bytes, entries.length, limits);
  if (excess) throw tooLarge(`${excess} Files grew while they were read. Raise ${limits.settingPrefix}maxBytes.`);

  // Pages hold names and times, so contents that other threads might share stay out of their pack. A small change
  // is better off with one upload.
  if (packs.sizes.size > 0 || packs.openBytes >= SMALL_PACK_BYTES) packs.seal();
  const levels = await writeTree(entries, {
    compress: await loadCompress(),
    packs,
    previous: parent?.levels ?? [],
    retired,
  });
  packs.seal();
  const sizes = new Map([
    ...(parent?.snapshot.packs ?? []).map(({ digest, size }) => [digest, size] as const),
    ...packs.sizes,
  ]);
  const needed = [...liveBytes(levels).keys()].sort();
  if (needed.length > MAX_PACKS) throw tooLarge(`Checkpoint needs over ${MAX_PACKS} packs. Exclude its largest files.`);
  await packs.finish();
  options.signal.throwIfAborted();

  const top = levels.at(-1)?.[0]?.block;
  const snapshot: ParsedSnapshot = {
    format: 1,
    root: {
      mode: modeOf(found.root),
      mtime: mtimeOf(found.root),
      page: top ? { ...top, pack: top.pack.digest } : null,
    },
    packs: needed.map((digest) => ({ digest, size: sizes.get(digest) as number })),
    bytes,
    entries: entries.length,
    skipped: skipped.slice(0, MAX_SKIPPED).map(({ path, reason }) => ({ path: toText(path), reason })),
    skippedCount: skipped.length,
  };
  list.commit();
  return { cache: { tree: { snapshot, entries, levels }, scan: found }, leftOut: overLimit?.leftOut };
}

/** All that needs the folder to hold still. */
async function readFolder(options: CaptureOptions, packs: PackWriter): Promise<Reading> {
  const { place, limits, parent } = options;
  const { root } = place;
  const shift = new Shift(options.signal);
  const access = new FolderAccess(root);
  try {
    const selection = await select(options, shift, access);
    const { list } = selection;
    const before = parent?.entries ?? [];
    // Compaction waits for a change, so that a capture with none writes nothing.
    const retired = parent && list.differs() ? packsToRetire(parent) : new Set<string>();
    const files = list.filesToRead(retired);
    const known = new KnownChunks(entriesToSearch(files, before), retired);
    const contents = await new ContentsReader({ root, shift, packs, known, maxBytes: limits.maxBytes }).read(files);
    return { ...selection, entries: list.build(contents), retired };
  } finally {
    await shift.end();
    access.revoke();
  }
}

/** Scans the folder, and lists all of it or else what fits. */
async function select(options: CaptureOptions, shift: Shift, access: FolderAccess): Promise<Selection> {
  const { place, limits, parent, previous, fitting } = options;
  const scanning = { place, access, maxItems: limits.maxEntries + EXTRA_SCANNED_ITEMS };
  const found = await scan({ ...scanning, shift, previous });
  const before = parent?.entries ?? [];
  const list = new EntryList(place.root, found, before);
  if (!fitting) assertWithinLimits(found, list.bytes, limits);
  if (!fitting || !isOversize(found, list.bytes, limits)) return { found, list };

  const choice = await chooseWhatFits(found, limits, fitting.rank, scanning);
  const { seen, kept } = choice;
  // The stat cache keeps what is left out too, but must not vouch for contents that the snapshot lacks.
  for (const item of seen.items) if (!kept.has(item)) item.entry = undefined;
  const items = seen.items.filter((item) => kept.has(item));
  return {
    found: seen,
    list: new EntryList(place.root, { items, skipped: seen.skipped }, before),
    overLimit: describeOmissions(choice, limits, before, fitting.since),
  };
}

function entriesToSearch(files: readonly Item[], before: readonly TreeEntry[]): readonly TreeEntry[] {
  const olderVersions: TreeEntry[] = [];
  let unexplained = 0;
  for (const { path, size } of files) {
    const older = findEntry(before, path);
    if (older) olderVersions.push(older);
    unexplained += Math.abs(size - (older?.size ?? 0));
    if (unexplained >= SEARCH_PARENT_BYTES) return before;
  }
  return olderVersions;
}
