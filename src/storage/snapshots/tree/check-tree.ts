import { LRUCache } from "lru-cache";
import { type Block, blockKey, damaged, type Page, rootBlock, type TreeEntry } from "../format/model.js";
import { PackReader } from "../format/pack-reader.js";
import { assertFollows, type Neighbour, ROOT_NEIGHBOUR } from "../format/page-decoder.js";
import type { ParsedSnapshot } from "../format/snapshot-shape.js";
import type { PackSource } from "../types.js";
import { inGroups } from "../workers/in-parallel.js";
import { assertChild, GROUP_WEIGHT, PageLoader, pageWeight } from "./page-loader.js";
import { assertTotals, assertWithin, type Totals } from "./totals.js";

/** All that a parent needs to know of a page that was found sound, together with the pages beneath it. */
interface Summary extends Totals {
  level: number;
  first: string;
  last: Neighbour;
  /** For each pack that is used, the end of the last block used in it. */
  extents: Map<string, number>;
}

/** A pack's digest fixes its bytes, so a summary holds for every snapshot that lists the page's pack. */
const summaries = new LRUCache<string, Summary>({
  maxSize: 64 * 1024 * 1024,
  sizeCalculation: ({ first, last, extents }) => 800 + first.length + last.path.length + 120 * extents.size,
});

function extend(extents: Map<string, number>, digest: string, end: number): void {
  if (end > (extents.get(digest) ?? 0)) extents.set(digest, end);
}

async function summarize(page: Page, loader: PageLoader, declared: Totals): Promise<Summary> {
  const { level, first, entries, children } = page;
  const extents = new Map<string, number>();
  const use = (block: Block) => extend(extents, block.pack.digest, block.offset + block.length);
  const totals = { entries: entries.length, bytes: 0 };
  let last: Neighbour | undefined = entries.at(-1);
  use(page.block);
  for (const { size, chunks } of entries) {
    totals.bytes += size;
    for (const { block } of chunks) if (block) use(block);
  }
  for (const group of inGroups(children, GROUP_WEIGHT, pageWeight)) {
    const known = group.map((child) => summaries.get(blockKey(child.block)));
    const unknown = group.filter((_, i) => !known[i]);
    const loaded = await loader.loadChildren(level, unknown);
    for (const [i, child] of group.entries()) {
      const part = known[i] ?? (await summarize(loaded.shift() as Page, loader, declared));
      assertChild(level, child, part);
      if (last) assertFollows(last, part.first);
      last = part.last;
      totals.entries += part.entries;
      totals.bytes += part.bytes;
      assertWithin(totals, declared);
      for (const [digest, end] of part.extents) extend(extents, digest, end);
    }
  }
  const { path, type } = last as TreeEntry;
  const summary = { level, first, last: { path, type }, extents, ...totals };
  summaries.set(blockKey(page.block), summary);
  return summary;
}

/** Checks a whole file list, reading only the pages that no earlier check in this process has seen. */
export async function checkTree(snapshot: ParsedSnapshot, source: PackSource): Promise<void> {
  const packs = new PackReader(snapshot, source);
  const loader = new PageLoader(packs);
  const top = rootBlock(snapshot.root);
  const summary =
    top && (summaries.get(blockKey(top)) ?? (await summarize(await loader.loadOne(top), loader, snapshot)));
  if (summary) assertFollows(ROOT_NEIGHBOUR, summary.first);
  assertTotals(summary ?? { entries: 0, bytes: 0 }, snapshot);
  for (const [digest, end] of summary?.extents ?? []) packs.assertListed(digest, end);
  const unused = snapshot.packs.find(({ digest }) => !summary?.extents.has(digest));
  if (unused) throw damaged(`it lists pack ${unused.digest}, which it does not use`);
}
