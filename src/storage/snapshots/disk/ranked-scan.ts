import { type Item, isFolder } from "./item.js";
import { isLocked, Lister, type Listing } from "./lister.js";
import { flatten, type Scan, type ScanOptions } from "./scan.js";

/** One folder's own entries use up at most this share of the room, so that a vast one does not end the scan. */
const MAX_SHARE = 1 / 8;

/**
 * Repeats a scan that gave up, and spends its room where it matters: on the lowest ranks first, and within a rank on
 * all sibling folders by turns, so that small trees are whole before a large one has used the room up.
 */
export function scanByRank(
  partial: Scan,
  rankOf: (path: string) => number,
  ranks: readonly number[],
  { place, access, maxItems }: Pick<Required<ScanOptions>, "place" | "access" | "maxItems">,
): Scan {
  const started = Date.now();
  const lister = new Lister(place);
  const listings = new Map<string, Listing>();

  /** Yields the length of each new listing. */
  function* visit(folder: Item, rank: number): Generator<number> {
    let listing = listings.get(folder.path);
    if (!listing) {
      if (isLocked(folder)) access.grant(folder.path, "read");
      listing = partial.listings.get(folder.path) ?? lister.list(folder.path);
      listings.set(folder.path, listing);
      yield listing.items.length;
    }
    const inner = listing.items.filter((item) => isFolder(item) && rankOf(item.path) <= rank);
    for (let unfinished = inner.map((item) => visit(item, rank)); unfinished.length > 0; ) {
      const round = unfinished;
      unfinished = [];
      for (const visitor of round) {
        const { done, value } = visitor.next();
        if (done) continue;
        unfinished.push(visitor);
        yield value;
      }
    }
  }

  let room = maxItems;
  for (const rank of ranks) {
    if (room < 0) break;
    for (const length of visit(partial.root, rank)) {
      room -= Math.min(length, maxItems * MAX_SHARE);
      if (room < 0) break;
    }
  }
  return flatten({ root: partial.root, listings, complete: room >= 0 }, started);
}
