import { pipeline, Readable } from "node:stream";
import { createGzip } from "node:zlib";
import { sha256 } from "../../../platform/sha256.js";
import type { Chunk, TreeEntry } from "../format/model.js";
import type { PackReader } from "../format/pack-reader.js";
import { Assembler, WINDOW_BYTES } from "./chunks.js";
import type { FileList } from "./file-list.js";
import { TAR_END, tarHeader, tarPadding } from "./tar.js";

/** Equal for two entries that may be one file with two names. It is far smaller to remember than an entry. */
function inodeSignature({ link, mode, mtime, chunks }: TreeEntry): string {
  return sha256(`${link}\0${mode} ${mtime} ${chunks.map(({ id, length }) => `${id}:${length}`).join()}`);
}

async function* tar(list: FileList, packs: PackReader): AsyncGenerator<Buffer> {
  const assembler = new Assembler(packs);
  const written = new Set<string>();
  let window: (Chunk | Uint8Array)[] = [];
  let bytes = 0;
  for await (const entries of list.all()) {
    for (const entry of entries) {
      const signature = entry.link && inodeSignature(entry);
      const isLink = written.has(signature);
      if (entry.link === entry.path) written.add(signature);
      const header = tarHeader(entry, isLink ? entry.link : undefined);
      for (const part of isLink ? [header] : [header, ...entry.chunks, tarPadding(entry.size)]) {
        window.push(part);
        bytes += part.length;
        if (bytes < WINDOW_BYTES) continue;
        yield await assembler.join(window);
        window = [];
        bytes = 0;
      }
    }
  }
  yield await assembler.join([...window, TAR_END]);
}

/** The snapshot as tar.gz. A failure ends it before the gzip trailer, so a partial archive never looks whole. */
export function archive(list: FileList, packs: PackReader): AsyncIterable<Uint8Array> {
  const gzip = createGzip({ level: 4, chunkSize: 256 * 1024 });
  // A failure destroys `gzip` with the error, and whoever iterates over it gets the error from there.
  return pipeline(Readable.from(tar(list, packs), { objectMode: false }), gzip, () => {});
}
