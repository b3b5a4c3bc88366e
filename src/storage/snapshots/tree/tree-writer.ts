import { sealFrame } from "../format/frame.js";
import type { Block, Child, Page, TreeEntry } from "../format/model.js";
import type { PackWriter } from "../format/pack-writer.js";
import { encodeBranch, encodeLeaf } from "../format/page-encoder.js";
import { hashText } from "../format/paths.js";
import type { Compress } from "../format/zstd.js";

/** How the rows of one level are cut into pages. */
interface Layout<Row> {
  minRows: number;
  maxRows: number;
  /** Past `minRows`, one row in this many ends a page. */
  oneIn: number;
  pathOf(row: Row): string;
  rowsOf(page: Page): readonly Row[];
  same(a: Row, b: Row): boolean;
  /** Whether the row gets a page to itself, so that editing a neighbour does not write it again. */
  standsAlone(row: Row): boolean;
}

const LEAVES: Layout<TreeEntry> = {
  minRows: 24,
  maxRows: 128,
  oneIn: 24,
  pathOf: (entry) => entry.path,
  rowsOf: (page) => page.entries,
  same: (a, b) => a === b,
  standsAlone: (entry) => entry.chunks.length > 32,
};

const BRANCHES: Layout<Child> = {
  minRows: 12,
  maxRows: 64,
  oneIn: 12,
  pathOf: (child) => child.first,
  rowsOf: (page) => page.children,
  same: ({ block: a }, { block: b }) => a.offset === b.offset && a.pack.digest === b.pack.digest,
  standsAlone: () => false,
};

interface TreeWriterOptions {
  compress: Compress;
  packs: PackWriter;
  /** The parent's pages. One whose rows are all unchanged is used again. */
  previous: readonly (readonly Page[])[];
  /** Packs that the new snapshot must not refer to. */
  retired: ReadonlySet<string>;
}

/** Writes the pages of a file list, and returns each level's, leaves first. Unchanged entries are the parent's objects. */
export async function writeTree(entries: readonly TreeEntry[], options: TreeWriterOptions): Promise<Page[][]> {
  const { compress, packs } = options;
  const store = (bytes: Buffer): { block: Block; frame: Uint8Array } => {
    const frame = sealFrame(compress, bytes);
    return { block: packs.add(frame), frame: frame.bytes };
  };
  if (entries.length === 0) return [];
  let pages = await writeLevel(entries, 0, LEAVES, options, (first, rows) => {
    return { first, level: 0, entries: rows, children: [], ...store(encodeLeaf(rows, packs.open)) };
  });
  const levels = [pages];
  while (pages.length > 1) {
    const level = levels.length;
    pages = await writeLevel<Child>(pages, level, BRANCHES, options, (first, rows) => {
      const children = rows.map((row) => ({ first: row.first, block: row.block }));
      return { first, level, entries: [], children, ...store(encodeBranch(level, rows, packs.open)) };
    });
    levels.push(pages);
  }
  return levels;
}

async function writeLevel<Row>(
  rows: readonly Row[],
  level: number,
  layout: Layout<Row>,
  { packs, previous, retired }: TreeWriterOptions,
  write: (first: string, rows: Row[]) => Page,
): Promise<Page[]> {
  const before = previous[level] ?? [];
  const byFirst = new Map(before.map((page) => [page.first, page]));
  const isReusable = (page: Page, start: number) => {
    const old = layout.rowsOf(page);
    const end = start + old.length;
    // The last page ended only because the rows did. Keeping it when rows follow would add a tiny page each time.
    const fits = page === before.at(-1) ? end === rows.length : end <= rows.length;
    return (
      fits && !retired.has(page.block.pack.digest) && old.every((row, i) => layout.same(row, rows[start + i] as Row))
    );
  };
  const pages: Page[] = [];
  for (let start = 0; start < rows.length; ) {
    const first = layout.pathOf(rows[start] as Row);
    let page = byFirst.get(first);
    // Another writer's branches may each have one child. Reusing those would never reach a single top page.
    if (!page || (level > 0 && page.children.length < 2 && start + 1 < rows.length) || !isReusable(page, start)) {
      page = write(first, rows.slice(start, pageEnd(rows, start, level, layout)));
      await packs.ready();
    }
    pages.push(page);
    start += layout.rowsOf(page).length;
  }
  return pages;
}

/** Boundaries depend on paths alone, so an added or removed row moves only the boundaries next to it. */
function pageEnd<Row>(rows: readonly Row[], start: number, level: number, layout: Layout<Row>): number {
  const limit = Math.min(rows.length, start + layout.maxRows);
  for (let i = start; i < limit; i++) {
    const row = rows[i] as Row;
    if (layout.standsAlone(row)) return Math.max(i, start + 1);
    if (i + 1 - start >= layout.minRows && hashText(layout.pathOf(row), level) % layout.oneIn === 0) return i + 1;
  }
  return limit;
}
