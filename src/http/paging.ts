import type { Page } from "../platform/db/database.js";
import type { Call } from "./context.js";

/**
 * Fetches one page, and says in headers whether another follows. The total counts only as far as the next page's first
 * item, as on LangGraph's server, since an exact one would make every search as slow as a count.
 */
export async function paged<Query extends Page, Item>(
  c: Call,
  query: Query,
  search: (query: Query) => Promise<Item[]>,
): Promise<Item[]> {
  const found = await search({ ...query, limit: query.limit + 1 });
  if (found.length > query.limit) c.header("x-pagination-next", String(query.offset + query.limit));
  c.header("x-pagination-total", String(query.offset + found.length));
  return found.slice(0, query.limit);
}
