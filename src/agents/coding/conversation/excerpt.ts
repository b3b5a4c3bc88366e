import { encodeWtf8, Wtf8Decoder } from "../wtf8.js";

/** The share of the limit that is kept for the end, where a program says how it went. */
const END_SHARE = 1 / 4;

/** The nearest place at or after `at`, or before it if `step` is -1, where a character begins. */
function boundary(bytes: Buffer, at: number, step: 1 | -1): number {
  let place = at;
  while (place > 0 && place < bytes.length && (bytes.readUInt8(place) & 0xc0) === 0x80) place += step;
  return place;
}

function decode(bytes: Buffer): string {
  const decoder = new Wtf8Decoder();
  return decoder.write(bytes) + decoder.end();
}

/** Keeps at most `maxBytes` of a text that arrives in pieces: its beginning and its end, with a mark between them. */
export class Excerpt {
  #beginningRoom: number;
  #endRoom: number;
  #end: Buffer[] = [];
  #heldBytes = 0;
  #laterBytes = 0;

  constructor(maxBytes: number) {
    this.#endRoom = Math.floor(maxBytes * END_SHARE);
    this.#beginningRoom = Math.ceil(maxBytes * (1 - END_SHARE));
  }

  get isCut(): boolean {
    return this.#laterBytes > this.#endRoom;
  }

  /** Returns the part of the piece that belongs to the beginning, and so can be shown at once. */
  add(piece: string): string {
    const size = Buffer.byteLength(piece);
    if (size <= this.#beginningRoom) {
      this.#beginningRoom -= size;
      return piece;
    }
    const bytes = piece.isWellFormed() ? Buffer.from(piece) : encodeWtf8(piece);
    const split = boundary(bytes, this.#beginningRoom, -1);
    this.#endRoom += this.#beginningRoom - split;
    this.#beginningRoom = 0;
    this.#laterBytes += size - split;
    this.#heldBytes += size - split;
    this.#end.push(bytes.subarray(split));
    if (this.#heldBytes > 2 * this.#endRoom) {
      this.#end = [this.#lastBytes()];
      this.#heldBytes = this.#endRoom;
    }
    return decode(bytes.subarray(0, split));
  }

  /** What follows the beginning, once the last piece has come. */
  rest(): string {
    const bytes = this.#lastBytes();
    const leftOut = this.#laterBytes - bytes.length;
    return (leftOut > 0 ? `\n[... ${leftOut} bytes of output left out ...]\n` : "") + decode(bytes);
  }

  #lastBytes(): Buffer {
    const bytes = Buffer.concat(this.#end);
    return bytes.subarray(boundary(bytes, Math.max(0, bytes.length - this.#endRoom), 1));
  }
}
