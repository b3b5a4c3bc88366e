import { inParallel } from "../engine/in-parallel.js";
import { chunkBytes, openFrame } from "../format/frame.js";
import { type Block, blockKey, type Chunk } from "../format/model.js";
import { frameIn, type PackReader, toSpans } from "../format/pack-reader.js";
import { loadDecompress } from "../format/zstd.js";

/** How much content a reader assembles at once. Each block is fetched once for a window, however it is scattered. */
export const WINDOW_BYTES = 8 * 1024 * 1024;

/** Joins parts into one buffer. A chunk is fetched and verified, and bytes are taken as they are. */
export async function assemble(parts: readonly (Chunk | Uint8Array)[], packs: PackReader): Promise<Buffer> {
  const output = Buffer.alloc(parts.reduce((sum, part) => sum + part.length, 0));
  const uses = new Map<string, { block: Block; places: { chunk: Chunk; position: number }[] }>();
  let position = 0;
  for (const part of parts) {
    if (part instanceof Uint8Array) {
      output.set(part, position);
    } else if (part.block) {
      const key = blockKey(part.block);
      const use = uses.get(key) ?? { block: part.block, places: [] };
      use.places.push({ chunk: part, position });
      uses.set(key, use);
    }
    position += part.length;
  }
  const decompress = await loadDecompress();
  const blocks = Array.from(uses.values(), (use) => use.block);
  await inParallel(toSpans(blocks, WINDOW_BYTES), 4, async (span) => {
    const bytes = await packs.read(span);
    for (const block of span.blocks) {
      const contents = openFrame(decompress, block, frameIn(bytes, span.offset, block));
      for (const place of uses.get(blockKey(block))?.places ?? [])
        output.set(chunkBytes(contents, place.chunk), place.position);
    }
  });
  return output;
}
