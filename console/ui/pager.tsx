import type { ReactNode } from "react";
import { useParameters } from "../shell/location";

export const PAGE_SIZE = 25;

function usePageNumber(): number {
  return Math.max(1, Number.parseInt(useParameters()[0].page ?? "", 10) || 1);
}

/** It asks for one more than it shows, to learn whether there is another page. */
export function usePage(): { limit: number; offset: number } {
  return { limit: PAGE_SIZE + 1, offset: (usePageNumber() - 1) * PAGE_SIZE };
}

export function Pager({ found }: { found: number }): ReactNode {
  const page = usePageNumber();
  const [, set] = useParameters();
  if (page === 1 && found <= PAGE_SIZE) return null;
  return (
    <nav className="row centre" aria-label="Pages">
      <button type="button" disabled={page === 1} onClick={() => set({ page: String(page - 1) })}>
        Newer
      </button>
      <span className="muted">Page {page}</span>
      <button type="button" disabled={found <= PAGE_SIZE} onClick={() => set({ page: String(page + 1) })}>
        Older
      </button>
    </nav>
  );
}
