import { randomBytes } from "node:crypto";
import { appendFileSync, mkdirSync, statSync, truncateSync } from "node:fs";
import { dirname } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { MIB, roomAt } from "../disk-room.js";

/** PostgreSQL takes room for its log 16 MiB at a time. */
export const RESERVE_BYTES: number = 64 * MIB;
/** Refilling leaves this much for small files. */
const SPARE_BYTES = 8 * MIB;

/**
 * A file that only takes up room. When the disk is full, the embedded database writes into the room that this gives
 * up, so it can still answer, end runs and delete threads.
 */
export class Reserve {
  constructor(readonly path: string) {}

  get bytes(): number {
    return statSync(this.path, { throwIfNoEntry: false })?.size ?? 0;
  }

  /** Returns false if there was nothing left to give. */
  release(bytes: number): boolean {
    const held = this.bytes;
    if (held > 0) truncateSync(this.path, Math.max(held - bytes, 0));
    return held > 0;
  }

  async refill(): Promise<void> {
    if (this.bytes >= RESERVE_BYTES) return;
    const folder = dirname(this.path);
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    // Zeros would take no room on a disk that compresses.
    const block = randomBytes(MIB);
    while (this.bytes < RESERVE_BYTES && roomAt(folder).free > SPARE_BYTES) {
      appendFileSync(this.path, block.subarray(0, RESERVE_BYTES - this.bytes), { mode: 0o600 });
      await nextTurn();
    }
  }
}
