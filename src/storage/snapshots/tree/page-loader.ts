import { openFrame } from "../format/frame.js";
import { type Block, blockKey, type Child, damaged, type Page } from "../format/model.js";
import { frameIn, PARALLEL_READS, type PackReader, toSpans } from "../format/pack-reader.js";
import { decodePage } from "../format/page-decoder.js";
import { quote } from "../format/paths.js";
import { loadDecompress } from "../format/zstd.js";
import { inParallel } from "../workers/in-parallel.js";

/** Pages that are already at hand, by `blockKey`. */
interface PageCache {
  get(key: string): Page | undefined;
  set?(key: string, page: Page): void;
}

/** A small page can expand to 256 long paths, so a group of pages is bounded by their number as well as size. */
export const GROUP_WEIGHT = 1024 * 1024;
export const pageWeight = ({ block }: Child): number => Math.max(16 * 1024, 4 * block.size);

/** Fetches, verifies and parses pages. */
export class PageLoader {
  readonly #packs: PackReader;
  readonly #cache: PageCache | undefined;

  constructor(packs: PackReader, cache?: PageCache) {
    this.#packs = packs;
    this.#cache = cache;
  }

  async load(blocks: readonly Block[]): Promise<Page[]> {
    const pages = new Map<Block, Page>();
    const missing: Block[] = [];
    for (const block of blocks) {
      this.#packs.assertListed(block.pack.digest, block.offset + block.length);
      const page = this.#cache?.get(blockKey(block));
      if (page) pages.set(block, page);
      else missing.push(block);
    }
    await inParallel(toSpans(missing, Number.POSITIVE_INFINITY), PARALLEL_READS, async (span) => {
      const bytes = await this.#packs.read(span);
      const decompress = await loadDecompress();
      for (const block of span.blocks) {
        // A copy, so that a kept page does not hold the whole span in memory.
        const frame = new Uint8Array(frameIn(bytes, span.offset, block));
        const page = decodePage(openFrame(decompress, block, frame), block, frame);
        this.#cache?.set?.(blockKey(block), page);
        pages.set(block, page);
      }
    });
    return blocks.map((block) => pages.get(block) as Page);
  }

  async loadOne(block: Block): Promise<Page> {
    return (await this.load([block]))[0] as Page;
  }

  /** Loads pages that a page of level `parentLevel` names, and checks that they are what it says. */
  async loadChildren(parentLevel: number, children: readonly Child[]): Promise<Page[]> {
    const pages = await this.load(children.map((child) => child.block));
    for (const [i, page] of pages.entries()) assertChild(parentLevel, children[i] as Child, page);
    return pages;
  }
}

/** Since paths ascend, this also keeps one page from appearing twice, so the pages form a tree. */
export function assertChild(parentLevel: number, child: Child, page: Pick<Page, "first" | "level">): void {
  if (page.level !== parentLevel - 1 || page.first !== child.first) {
    throw damaged(`the page of the file list for ${quote(child.first)} is not the one that its parent names`);
  }
}
