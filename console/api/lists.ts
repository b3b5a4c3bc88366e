// A server may hold its pages to fewer items than a list shows (`limits.pageSize`). Its refusal says how many.
import { ApiError, api, type Call } from "./http";

export interface Page {
  limit: number;
  offset?: number;
  /** For checkpoints, which are paged by id: those older than this one, or with `null` the newest. */
  before?: string | null;
}

let pageSize = Number.POSITIVE_INFINITY;

function readPage<T>(path: string, page: Page, { body, signal }: Call): Promise<T[]> {
  if (body) return api(path, { body: { ...body, ...page }, signal });
  const query = Object.entries(page).flatMap(([name, value]) => (value ? `${name}=${value}` : []));
  return api(`${path}${path.includes("?") ? "&" : "?"}${query.join("&")}`, { signal });
}

/** An item that is added between two pages pushes another into both. Those of `/runs` go by `run_id`, and so on. */
function distinct<T>(path: string, items: T[]): T[] {
  const key = `${/(\w+)s(\/search)?(\?|$)/.exec(path)?.[1]}_id`;
  return [...new Map(items.map((item) => [(item as Record<string, unknown>)[key] ?? item, item])).values()];
}

/** Reads `limit` items, or all that there are, in as many requests as that takes. */
export async function readList<T>(path: string, { limit, offset = 0, before }: Page, call: Call = {}): Promise<T[]> {
  const items: T[] = [];
  while (items.length < limit) {
    const wanted = Math.min(limit - items.length, pageSize);
    const last = items.at(-1) as { checkpoint_id?: string } | undefined;
    const place = before === undefined ? { offset: offset + items.length } : { before: last?.checkpoint_id ?? before };
    try {
      const found = await readPage<T>(path, { limit: wanted, ...place }, call);
      items.push(...found);
      if (found.length < wanted) break;
    } catch (error) {
      const most = Number(
        error instanceof ApiError ? /(\d+) at most \(limits\.pageSize\)/.exec(error.message)?.[1] : wanted,
      );
      if (!(most < wanted)) throw error;
      pageSize = most;
    }
  }
  return distinct(path, items);
}
