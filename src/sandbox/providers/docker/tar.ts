// The Engine API takes files only as tar streams.
import { createReadStream, type Stats } from "node:fs";
import { lstat, readdir, readlink, stat } from "node:fs/promises";
import { join, posix } from "node:path";
import { type EntryType, NO_CHUNKS } from "../../../storage/snapshots/format/model.js";
import { TAR_END, tarHeader, tarPadding } from "../../../storage/snapshots/read/tar.js";
import type { Mount } from "../../provider.js";

export interface HostFile extends Mount {
  stats: Stats;
}

function header(path: string, type: EntryType, { mode = 0o755, size = 0, target = "" } = {}): Buffer {
  const raw = (text: string): string => Buffer.from(text).toString("latin1");
  const entry = { path: raw(path), type, mode, size, target: raw(target) };
  return tarHeader({ ...entry, mtime: 0, chunks: NO_CHUNKS, sparse: false, link: "" }, undefined);
}

export function tarOfText(name: string, text: string): Buffer {
  const bytes = Buffer.from(text);
  const { length: size } = bytes;
  return Buffer.concat([header(name, "file", { mode: 0o644, size }), bytes, tarPadding(size), TAR_END]);
}

/** Each mount and all beneath it. As in a real mount, a link is followed only if it is the source itself. */
export async function listFiles(mounts: readonly Mount[], look = stat): Promise<HostFile[]> {
  const lists = mounts.map(async ({ source, target }): Promise<HostFile[]> => {
    const stats = await look(source);
    const names = stats.isDirectory() ? (await readdir(source)).sort() : [];
    const inside = names.map((name) => ({ source: join(source, name), target: posix.join(target, name) }));
    return [{ source, target, stats }, ...(await listFiles(inside, lstat))];
  });
  return (await Promise.all(lists)).flat();
}

/** Everything belongs to root, and anyone can read it. */
export async function* tarOfFiles(files: readonly HostFile[]): AsyncGenerator<Buffer> {
  for (const { source, target, stats } of files) {
    const path = target.slice(1);
    if (stats.isDirectory()) yield header(path, "directory");
    if (stats.isSymbolicLink()) yield header(path, "symlink", { target: await readlink(source) });
    if (!stats.isFile()) continue;
    yield header(path, "file", { mode: stats.mode & 0o111 ? 0o755 : 0o644, size: stats.size });
    let size = 0;
    for await (const chunk of createReadStream(source, { highWaterMark: 1024 * 1024 })) {
      size += chunk.length;
      yield chunk;
    }
    if (size !== stats.size) throw new Error(`${source} changed while it was being copied`);
    yield tarPadding(size);
  }
  yield TAR_END;
}
