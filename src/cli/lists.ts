// A list that a command prints is whole, or says that it may not be.
import type { ApiClient } from "../client/client.js";

/** Every page. With `limit` left out, the server gives a page that is within its own limit. */
export async function readAll<Item>(
  client: ApiClient,
  path: string,
  query: Record<string, string>,
  id: keyof Item,
): Promise<Item[]> {
  const items = new Map<unknown, Item>();
  for (let offset = 0; ; ) {
    const page = await client.json<Item[]>(`${path}?${new URLSearchParams({ ...query, offset: String(offset) })}`);
    if (page.length === 0) return [...items.values()];
    for (const item of page) items.set(item[id], item);
    offset += page.length;
  }
}

export function noteIfFull(found: readonly unknown[], limit: number): void {
  if (found.length === limit) console.error(`These are the latest ${limit}. There may be more: raise --limit.`);
}
