import type { PackSource, Snapshot } from "../types.js";
import { type Block, damaged } from "./model.js";

/** Two blocks this close are cheaper to fetch with the bytes between them than with a second request. */
const MAX_GAP_BYTES = 16 * 1024;
const MAX_SPAN_BYTES = 1024 * 1024;
export const PARALLEL_READS = 12;

/** Neighbouring blocks of one pack, fetched with one read. */
export interface Span {
  digest: string;
  offset: number;
  length: number;
  blocks: Block[];
}

/** Groups blocks into reads, none of which decompresses to more than `maxSize` unless it is a single block. */
export function toSpans(blocks: Iterable<Block>, maxSize: number): Span[] {
  const byPack = new Map<string, Block[]>();
  for (const block of blocks) {
    const group = byPack.get(block.pack.digest);
    if (group) group.push(block);
    else byPack.set(block.pack.digest, [block]);
  }
  const spans: Span[] = [];
  for (const [digest, group] of byPack) {
    let span: Span | undefined;
    let size = 0;
    for (const block of group.sort((a, b) => a.offset - b.offset)) {
      const end = block.offset + block.length;
      size += block.size;
      const near = span && block.offset <= span.offset + span.length + MAX_GAP_BYTES;
      if (!span || !near || end - span.offset > MAX_SPAN_BYTES || size > maxSize) {
        span = { digest, offset: block.offset, length: 0, blocks: [] };
        spans.push(span);
        size = block.size;
      }
      span.length = Math.max(span.length, end - span.offset);
      span.blocks.push(block);
    }
  }
  return spans;
}

export function frameIn(spanBytes: Uint8Array, spanOffset: number, block: Block): Uint8Array {
  return spanBytes.subarray(block.offset - spanOffset, block.offset - spanOffset + block.length);
}

/** Reads from the packs that one snapshot lists, and from no others. */
export class PackReader {
  readonly #sizes: Map<string, number>;
  readonly #source: PackSource;

  constructor(snapshot: Snapshot, source: PackSource) {
    this.#sizes = new Map(snapshot.packs.map(({ digest, size }) => [digest, size]));
    this.#source = source;
  }

  assertListed(digest: string, end: number): void {
    const size = this.#sizes.get(digest);
    if (size === undefined) throw damaged(`it needs pack ${digest}, which it does not list`);
    if (end > size) throw damaged(`it refers to bytes past the end of pack ${digest}`);
  }

  /** The span's bytes, not yet verified. */
  async read({ digest, offset, length }: Span): Promise<Uint8Array> {
    this.assertListed(digest, offset + length);
    const bytes = await this.#source.read(digest, offset, length);
    if (bytes.length !== length) throw damaged(`pack ${digest} gave ${bytes.length} bytes instead of ${length}`);
    return bytes;
  }
}
