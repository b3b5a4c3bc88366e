import { formatBytes } from "../../../platform/format-bytes.js";
import { type Item, isFolder, sizeOf } from "../disk/item.js";
import type { Scan } from "../disk/scan.js";
import { toText } from "../format/paths.js";
import { describeExcess, formatCount, type NamedLimits, tooLarge } from "../limits.js";
import { MAX_FILE_BYTES } from "./chunker.js";

export function isOversize({ items }: Scan, bytes: number, limits: NamedLimits): boolean {
  if (describeExcess(bytes, items.length, limits)) return true;
  return bytes > MAX_FILE_BYTES && items.some((item) => sizeOf(item) > MAX_FILE_BYTES);
}

/** Refuses a folder that is over a limit before any of it is read. */
export function assertWithinLimits(scan: Scan, bytes: number, limits: NamedLimits): void {
  const excess = describeExcess(bytes, scan.items.length, limits);
  if (excess) {
    const byCount = scan.items.length > limits.maxEntries;
    const largest = largestPaths(scan, byCount ? () => 1 : sizeOf).map(({ item, weight }) => {
      return `${toText(item.path)} (${byCount ? `${formatCount(weight)} entries` : formatBytes(weight)})`;
    });
    const setting = limits.settingPrefix + (byCount ? "maxEntries" : "maxBytes");
    const advice = `Exclude ${largest.length > 1 ? "them" : "it"} or raise ${setting}.`;
    throw tooLarge(
      `${scan.complete ? excess : excess.replace("has", "has at least")} Largest: ${largest.join(", ")}. ${advice}`,
    );
  }
  const huge = bytes > MAX_FILE_BYTES && scan.items.find((item) => sizeOf(item) > MAX_FILE_BYTES);
  if (huge) {
    const limit = formatBytes(MAX_FILE_BYTES);
    throw tooLarge(
      `${toText(huge.path)} is ${formatBytes(huge.size)}, over the ${limit} limit for one file. Exclude it.`,
    );
  }
}

interface Weighed {
  item: Item;
  weight: number;
  /** The heaviest first. */
  children: Weighed[];
}

/** Up to three paths that account for the total. A folder gives way to the few entries that make up most of it. */
function largestPaths(scan: Scan, weigh: (item: Item) => number): Weighed[] {
  const heaviest = (rows: Weighed[]) => rows.sort((a, b) => b.weight - a.weight).slice(0, 3);
  const total = (rows: Weighed[]) => rows.reduce((sum, row) => sum + row.weight, 0);
  const measure = (item: Item): Weighed => {
    const children = (isFolder(item) ? (scan.listings.get(item.path)?.items ?? []) : []).map(measure);
    return { item, weight: weigh(item) + total(children), children: heaviest(children) };
  };
  const narrow = (row: Weighed): Weighed[] => {
    const large = row.children.filter((child) => child.weight >= row.weight / 5);
    return large.length > 0 && total(large) >= (row.weight * 2) / 3 ? large.flatMap(narrow) : [row];
  };
  const rows = heaviest(measure(scan.root).children.flatMap(narrow));
  return rows.filter((row) => row.weight >= (rows[0] as Weighed).weight / 10);
}
