// Addresses are all in the hash, the query too, because the API owns the paths.
import { useEffect, useSyncExternalStore } from "react";

function subscribe(listener: () => void): () => void {
  addEventListener("hashchange", listener);
  return () => removeEventListener("hashchange", listener);
}

function hashParts(): [path: string, query: string] {
  const [path, query = ""] = location.hash.slice(1).split("?");
  return [path || "/", query];
}

export function navigate(to: string, { replace = false }: { replace?: boolean } = {}): void {
  history[replace ? "replaceState" : "pushState"](null, "", `#${to}`);
  dispatchEvent(new HashChangeEvent("hashchange"));
}

export function useHashPath(): [string, typeof navigate] {
  return [useSyncExternalStore(subscribe, () => hashParts()[0]), navigate];
}

/** Empty values are left out. */
export function withQuery(path: string, values: Record<string, string | undefined>): string {
  const query = new URLSearchParams(
    Object.entries(values).filter((pair): pair is [string, string] => Boolean(pair[1])),
  );
  return query.size > 0 ? `${path}?${query}` : path;
}

export function useParameters(): [Partial<Record<string, string>>, (changes: Record<string, string>) => void] {
  const values = Object.fromEntries(new URLSearchParams(useSyncExternalStore(subscribe, () => hashParts()[1])));
  return [values, (changes) => navigate(withQuery(hashParts()[0], { ...values, ...changes }), { replace: true })];
}

export function usePageTitle(title: string): void {
  useEffect(() => {
    document.title = `${title} · Tidemark`;
  }, [title]);
}
