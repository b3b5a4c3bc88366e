// UTF-8 that also carries lone surrogates, as three bytes each (WTF-8), so that a program can echo any text unchanged.
import { StringDecoder } from "node:string_decoder";

export function encodeWtf8(text: string): Buffer {
  const pieces = text.split(/(\p{Surrogate})/u).map((piece, index) => {
    const unit = piece.charCodeAt(0);
    return index % 2 === 0 ? Buffer.from(piece) : Buffer.of(0xed, 0x80 | ((unit >> 6) & 0x3f), 0x80 | (unit & 0x3f));
  });
  return Buffer.concat(pieces);
}

/** Decodes a stream. Bytes that are not text become U+FFFD. */
export class Wtf8Decoder {
  readonly #utf8 = new StringDecoder();
  #held: Buffer = Buffer.alloc(0);

  write(chunk: Buffer): string {
    const bytes = Buffer.concat([this.#held, chunk]);
    let text = "";
    let start = 0;
    let at = bytes.indexOf(0xed);
    for (; at >= 0 && at + 2 < bytes.length; at = bytes.indexOf(0xed, at + 1)) {
      const pair = bytes.readUInt16BE(at + 1);
      if ((pair & 0xe0c0) !== 0xa080) continue;
      text +=
        this.#utf8.end(bytes.subarray(start, at)) + String.fromCharCode(0xd000 | ((pair >> 2) & 0xfc0) | (pair & 0x3f));
      start = at + 3;
    }
    const end = at < 0 ? bytes.length : at;
    this.#held = bytes.subarray(end);
    return text + this.#utf8.write(bytes.subarray(start, end));
  }

  end(): string {
    return this.#utf8.end(this.#held);
  }
}
