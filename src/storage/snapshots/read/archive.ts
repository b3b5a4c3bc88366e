import { once } from "node:events";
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

type Window = (Chunk | Uint8Array)[];

async function* tar(list: FileList): AsyncGenerator<Window> {
  const written = new Set<string>();
  let window: Window = [];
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
        yield window;
        window = [];
        bytes = 0;
      }
    }
  }
  yield [...window, TAR_END];
}

/**
 * The snapshot as tar.gz. A failure ends it before the gzip trailer, so a partial archive never looks whole. Nothing is
 * read ahead, so it holds no window while its reader is away.
 */
export async function* archive(list: FileList, packs: PackReader): AsyncGenerator<Uint8Array> {
  const assembler = new Assembler(packs);
  const output: Buffer[] = [];
  const gzip = createGzip({ level: 4, chunkSize: 256 * 1024 }).on("data", (bytes) => output.push(bytes));
  async function compress(window: Window): Promise<void> {
    if (!gzip.write(await assembler.join(window))) await once(gzip, "drain");
  }
  try {
    for await (const window of tar(list)) {
      await compress(window);
      yield Buffer.concat(output.splice(0));
    }
    await once(gzip.end(), "end");
    yield Buffer.concat(output);
  } finally {
    gzip.destroy();
  }
}
