// Chooses what to keep of a folder that is over its limits.
import { type Item, isFolder, sizeOf } from "../disk/item.js";
import { scanByRank } from "../disk/ranked-scan.js";
import type { Scan } from "../disk/scan.js";
import { nameOf, parentOf } from "../format/paths.js";
import type { Rank } from "../left-out.js";
import type { SnapshotLimits } from "../types.js";
import { MAX_FILE_BYTES } from "./chunker.js";
import { RANKS, ranksOf } from "./ranks.js";

export interface Choice {
  /** All that was looked at. A folder with no listing was not looked into, and is not kept. */
  seen: Scan;
  kept: ReadonlySet<Item>;
  rankOf(path: string): number;
}

function repositoriesIn({ items }: Scan): string[] {
  return items.filter(({ path }) => nameOf(path) === ".git").map(({ path }) => parentOf(path));
}

export async function chooseWhatFits(
  found: Scan,
  limits: SnapshotLimits,
  rank: Rank,
  scanning: Parameters<typeof scanByRank>[3],
): Promise<Choice> {
  const repositories = new Set(repositoriesIn(found));
  let rankOf = ranksOf(await rank([...repositories]));
  const seen = found.complete ? found : scanByRank(found, rankOf, Object.values(RANKS), scanning);
  const missed = seen === found ? [] : repositoriesIn(seen).filter((path) => !repositories.has(path));
  if (missed.length > 0) rankOf = ranksOf(await rank([...repositories, ...missed]));
  return { seen, kept: fill(seen, rankOf, limits), rankOf };
}

/** Takes each rank in turn, and of it the smallest first, for as long as there is room. */
function fill(seen: Scan, rankOf: Choice["rankOf"], { maxBytes, maxEntries }: SnapshotLimits): Set<Item> {
  const folders = new Map(seen.items.filter(isFolder).map((item) => [item.path, item]));
  const kept = new Set<Item>();
  let bytes = 0;
  const take = (item: Item): void => {
    const size = sizeOf(item);
    if (size > MAX_FILE_BYTES || bytes + size > maxBytes) return;
    if (isFolder(item) && !seen.listings.has(item.path)) return;
    const lacking: Item[] = [];
    for (let at: Item | undefined = item; at && !kept.has(at); at = folders.get(parentOf(at.path))) lacking.push(at);
    if (kept.size + lacking.length > maxEntries) return;
    for (const one of lacking) kept.add(one);
    bytes += size;
  };
  const byRank = Object.values(RANKS).map((): Item[] => []);
  for (const item of smallTreesFirst(seen)) byRank[rankOf(item.path)]?.push(item);
  for (const items of byRank) {
    // Those that there are entries for compete for the bytes. The rest get whatever that leaves.
    const first = items.splice(0, maxEntries - kept.size).sort((a, b) => sizeOf(a) - sizeOf(b));
    for (const item of first.concat(items)) take(item);
  }
  return kept;
}

/** Every item after its folder, with siblings in the order of how many entries they hold. */
function smallTreesFirst({ root, items, listings }: Scan): Item[] {
  const counts = new Map<string, number>();
  const countOf = (item: Item): number =>
    isFolder(item) && !listings.has(item.path) ? items.length : 1 + (counts.get(item.path) ?? 0);
  for (const item of items.toReversed()) {
    const parent = parentOf(item.path);
    counts.set(parent, (counts.get(parent) ?? 0) + countOf(item));
  }
  const ordered: Item[] = [];
  const visit = (folder: Item): void => {
    for (const item of listings.get(folder.path)?.items.toSorted((a, b) => countOf(a) - countOf(b)) ?? []) {
      ordered.push(item);
      if (isFolder(item)) visit(item);
    }
  };
  visit(root);
  return ordered;
}
