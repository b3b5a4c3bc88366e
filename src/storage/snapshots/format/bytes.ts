import { damaged } from "./model.js";

const DIGEST_BYTES = 32;

/** Writes the numbers, digests and raw strings that a page is made of. */
export class ByteWriter {
  #buffer = Buffer.allocUnsafe(4000);
  #length = 0;

  #reserve(bytes: number): void {
    if (this.#length + bytes <= this.#buffer.length) return;
    const larger = Buffer.allocUnsafe(2 * (this.#length + bytes));
    this.#buffer.copy(larger, 0, 0, this.#length);
    this.#buffer = larger;
  }

  /** Unsigned LEB128. */
  number(value: number): void {
    this.#reserve(8);
    let rest = value;
    for (; rest >= 0x80; rest = Math.floor(rest / 0x80)) this.#buffer[this.#length++] = (rest & 0x7f) | 0x80;
    this.#buffer[this.#length++] = rest;
  }

  digest(hex: string): void {
    this.#reserve(DIGEST_BYTES);
    this.#length += this.#buffer.write(hex, this.#length, "hex");
  }

  /** Writes `raw` from the index `start` on, after its length. */
  string(raw: string, start = 0): void {
    this.number(raw.length - start);
    this.#reserve(raw.length);
    for (let i = start; i < raw.length; i++) this.#buffer[this.#length++] = raw.charCodeAt(i);
  }

  finish(): Buffer {
    return this.#buffer.subarray(0, this.#length);
  }
}

/** Reads what a `ByteWriter` wrote, from bytes that may be hostile. */
export class ByteReader {
  readonly #buffer: Buffer;
  #position = 0;

  constructor(buffer: Buffer) {
    this.#buffer = buffer;
  }

  get remaining(): number {
    return this.#buffer.length - this.#position;
  }

  number(max: number, what: string): number {
    let value = 0;
    for (let scale = 1; scale < 2 ** 56; scale *= 0x80) {
      const byte = this.#buffer[this.#position++];
      if (byte === undefined) throw damaged("a page of the file list ends early");
      value += (byte & 0x7f) * scale;
      if (value > max) break;
      if (byte < 0x80) return value;
    }
    throw damaged(`the file list has ${what} out of range`);
  }

  digest(): string {
    return this.#take(DIGEST_BYTES, "hex");
  }

  string(max: number, what: string): string {
    return this.#take(this.number(max, what), "latin1");
  }

  /** Copies a string into `target` at `start`, and returns where it ends. */
  stringInto(target: Buffer, start: number, what: string): number {
    const end = start + this.number(target.length - start, what);
    if (end - start > this.remaining) throw damaged("a page of the file list ends early");
    for (let i = start; i < end; i++) target[i] = this.#buffer[this.#position++] as number;
    return end;
  }

  #take(length: number, encoding: BufferEncoding): string {
    if (length > this.remaining) throw damaged("a page of the file list ends early");
    this.#position += length;
    return this.#buffer.toString(encoding, this.#position - length, this.#position);
  }
}
