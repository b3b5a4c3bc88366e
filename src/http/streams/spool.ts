// Bytes that wait for a client, or for the rest of its request. A few stay in memory, and the rest go to the disk.
import { randomUUID } from "node:crypto";
import { type FileHandle, mkdir, open, unlink } from "node:fs/promises";
import { join } from "node:path";
import { isLow, MIB, roomAt } from "../../platform/disk-room.js";

/** What each spool may keep in memory whatever the others hold, and how much is read from it at a time. */
export const SLICE_BYTES: number = 64 * 1024;
const SHARED_MEMORY_BYTES = 16 * MIB;

/** What a replica's spools share. */
export interface SpoolRoom {
  folder: string;
  memoryBytes: number;
}

/** Bytes in memory, or their place in the file. */
type Piece = Uint8Array | { position: number; length: number };

/** The file has no name, so it goes with its handle, even in a crash. */
async function openNameless(folder: string): Promise<FileHandle> {
  await mkdir(folder, { recursive: true, mode: 0o700 });
  const path = join(folder, `spool-${randomUUID()}`);
  const file = await open(path, "wx+", 0o600);
  await unlink(path).catch(() => {});
  return file;
}

/** A queue of bytes. One write and one read may be under way together. */
export class Spool {
  /** How many bytes have yet to be read. */
  size = 0;
  /** The disk had no room, so it holds more in memory than it should. That lasts until it is empty. */
  overflowing = false;
  readonly #pieces: Piece[] = [];
  /** How much of the first piece has been read. */
  #taken = 0;
  #memoryBytes = 0;
  #file: Promise<FileHandle> | undefined;
  #fileBytes = 0;
  /** The pieces that are in the file, or on their way there. */
  #filePieces = 0;
  #closed = false;

  constructor(private readonly room: SpoolRoom) {}

  async write(bytes: Uint8Array): Promise<void> {
    const { length } = bytes;
    if (length === 0 || this.#closed) return;
    const fits = this.#memoryBytes + length <= SLICE_BYTES || this.room.memoryBytes + length <= SHARED_MEMORY_BYTES;
    const piece = fits ? bytes : await this.#spill(bytes);
    if (this.#closed) return;
    if (piece === bytes) this.#hold(length);
    this.#pieces.push(piece);
    this.size += length;
  }

  /** The next bytes, or `undefined` if there are none for now. */
  async read(most = SLICE_BYTES): Promise<Uint8Array | undefined> {
    const [piece] = this.#pieces;
    if (!piece) return undefined;
    const [from, length] = [this.#taken, Math.min(most, piece.length - this.#taken)];
    const inMemory = piece instanceof Uint8Array;
    const bytes = inMemory ? piece.subarray(from, from + length) : await this.#load(piece.position + from, length);
    if (this.#closed) return undefined;
    this.#taken += length;
    this.size -= length;
    if (this.size === 0) this.overflowing = false;
    if (this.#taken < piece.length) return bytes;
    this.#pieces.shift();
    this.#taken = 0;
    if (inMemory) this.#hold(-piece.length);
    else this.#leaveFile();
    // A part of a piece would keep all of it in memory, uncounted, for as long as the client does not take it.
    return inMemory && from > 0 ? Buffer.from(bytes) : bytes;
  }

  async readAll(): Promise<Buffer> {
    const parts: Uint8Array[] = [];
    for (let part = await this.read(Infinity); part; part = await this.read(Infinity)) parts.push(part);
    return Buffer.concat(parts);
  }

  close(): void {
    this.#closed = true;
    this.#pieces.length = 0;
    this.size = 0;
    this.#hold(-this.#memoryBytes);
    this.#closeFile();
  }

  #hold(bytes: number): void {
    this.#memoryBytes += bytes;
    this.room.memoryBytes += bytes;
  }

  /** The room that is left on a disk is for runs and the database. Without the disk, the bytes stay in memory. */
  async #spill(bytes: Uint8Array): Promise<Piece> {
    const { folder } = this.room;
    const [position, { length }] = [this.#fileBytes, bytes];
    this.#filePieces++;
    try {
      const disk = roomAt(folder);
      if (!isLow({ ...disk, free: disk.free - length })) {
        this.#file ??= openNameless(folder);
        const { bytesWritten } = await (await this.#file).write(bytes, 0, length, position);
        this.#fileBytes += bytesWritten;
        if (bytesWritten === length) return { position, length };
      }
    } catch {
      // As if it were full.
    }
    this.#leaveFile();
    this.overflowing = true;
    return bytes;
  }

  async #load(position: number, length: number): Promise<Uint8Array> {
    const bytes = Buffer.allocUnsafe(length);
    const read = await (await this.#file)?.read(bytes, 0, length, position);
    if (read?.bytesRead !== length) throw new Error("A spool's file is shorter than what was written to it.");
    return bytes;
  }

  #leaveFile(): void {
    if (--this.#filePieces === 0) this.#closeFile();
  }

  #closeFile(): void {
    this.#file?.then((file) => file.close()).catch(() => {});
    this.#file = undefined;
    this.#fileBytes = 0;
  }
}
