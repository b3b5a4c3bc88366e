import { closeSync } from "node:fs";
import { onDisk } from "../disk/item.js";
import { openToRead } from "../disk/permissions.js";
import type { Chunk, TreeEntry } from "../format/model.js";
import { readIfSame } from "./write-jobs.js";

/** The chunks that an older version of a file may still hold, which need not be fetched. */
export class LocalChunks {
  readonly #positions = new Map<string, number>();
  readonly #fd: number | undefined;

  constructor(root: string, older: TreeEntry | undefined) {
    if (!older) return;
    try {
      this.#fd = openToRead(onDisk(root, older.path));
    } catch {
      // Then every chunk comes from the store.
      return;
    }
    let position = 0;
    for (const { id, length } of older.chunks) {
      this.#positions.set(id, position);
      position += length;
    }
  }

  /** The chunk's verified bytes, if the file has them. */
  read(chunk: Chunk): Buffer | undefined {
    const position = this.#positions.get(chunk.id);
    return position === undefined ? undefined : readIfSame(this.#fd as number, position, chunk);
  }

  close(): void {
    if (this.#fd !== undefined) closeSync(this.#fd);
  }
}
