// A list that a command prints is whole, or says that it may not be.

export function noteIfFull(found: readonly unknown[], limit: number): void {
  if (found.length === limit) console.error(`These are the latest ${limit}. There may be more: raise --limit.`);
}
