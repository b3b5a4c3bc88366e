/** Runs `task` on each item, `width` at a time. After a failure it starts no more, and throws once the rest end. */
export async function inParallel<Item>(
  items: readonly Item[],
  width: number,
  task: (item: Item) => Promise<void>,
): Promise<void> {
  let next = 0;
  const failures: unknown[] = [];
  const lane = async () => {
    try {
      while (next < items.length && failures.length === 0) await task(items[next++] as Item);
    } catch (error) {
      failures.push(error);
    }
  };
  await Promise.all(Array.from({ length: Math.min(width, items.length) }, lane));
  if (failures.length > 0) throw failures[0];
}

/** Splits items into runs that each weigh at most `maxWeight`, or hold a single item. */
export function* inGroups<Item>(
  items: Iterable<Item>,
  maxWeight: number,
  weigh: (item: Item) => number,
): Generator<Item[]> {
  let group: Item[] = [];
  let total = 0;
  for (const item of items) {
    const weight = weigh(item);
    if (group.length > 0 && total + weight > maxWeight) {
      yield group;
      group = [];
      total = 0;
    }
    group.push(item);
    total += weight;
  }
  if (group.length > 0) yield group;
}
