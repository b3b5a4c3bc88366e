import type { Block, Page } from "../format/model.js";
import type { Tree } from "../tree/tree.js";

export const SMALL_PACK_BYTES = 256 * 1024;
const MAX_SMALL_PACKS = 32;

const usageByPage = new WeakMap<Page, Map<string, number>>();

/** How many stored bytes of each pack a page keeps alive, counting a chunk as its share of its block. */
function usageOf(page: Page): Map<string, number> {
  let usage = usageByPage.get(page);
  if (usage) return usage;
  const found = new Map<string, number>();
  const add = ({ pack }: Block, bytes: number) => found.set(pack.digest, (found.get(pack.digest) ?? 0) + bytes);
  add(page.block, page.block.length);
  for (const { chunks } of page.entries) {
    for (const { block, length } of chunks) if (block) add(block, (block.length * length) / block.size);
  }
  usage = found;
  usageByPage.set(page, usage);
  return usage;
}

/** The live bytes of every pack that the pages need. Those packs must all be sealed. */
export function liveBytes(levels: Tree["levels"]): Map<string, number> {
  const live = new Map<string, number>();
  for (const pages of levels) {
    for (const page of pages)
      for (const [digest, bytes] of usageOf(page)) live.set(digest, (live.get(digest) ?? 0) + bytes);
  }
  return live;
}

/** The packs whose live bytes the next snapshot should store afresh, so that they can be collected. */
export function packsToRetire({ snapshot, levels }: Tree): Set<string> {
  const live = liveBytes(levels);
  const small = snapshot.packs.filter(({ size }) => size < SMALL_PACK_BYTES);
  const mostlyDead = snapshot.packs.filter(({ digest, size }) => {
    return size >= SMALL_PACK_BYTES && (live.get(digest) ?? 0) < size / 2;
  });
  const piledUp = small.length > Math.max(MAX_SMALL_PACKS, (snapshot.packs.length - small.length) / 2);
  return new Set([...mostlyDead, ...(piledUp ? small : [])].map(({ digest }) => digest));
}
