// A harness reports whole files in parts of its messages that nobody here reads. Those are dropped as they arrive, so
// that a message costs what is used of it, however large the file.
import { TidemarkError } from "../../platform/errors.js";

/** What is left of a message is at most one reply of the model, and no model writes one as long as this. */
const MAX_LINE_BYTES = 64 * 1024 ** 2;
const MAX_DEPTH = 1000;
const MAX_KEY_BYTES = 64;

const [QUOTE, COMMA, COLON, BACKSLASH] = Buffer.from('",:\\');
const [OPEN_OBJECT, OPEN_LIST, CLOSE_OBJECT, CLOSE_LIST] = Buffer.from("{[}]");
const NEWLINE = Buffer.from("\n");
const NULL = Buffer.from("null");

/** Splits a stream into lines of JSON, with `null` in place of the values that are not wanted. */
export class JsonLines {
  #kept: Buffer[] = [];
  #keptBytes = 0;
  /** The key at each level of the place being read. A list's level has `*`. */
  #path: string[] = [];
  /** The beginning of the latest string, which is a key if a colon follows. */
  #string = "";
  #inString = false;
  #escaped = false;
  /** The level of the value that is being dropped, or 0. */
  #dropping = 0;

  /** `unwanted` has paths such as `message.content.*.data`. */
  constructor(
    private readonly program: string,
    private readonly unwanted: readonly string[],
  ) {}

  /** The lines that end in this chunk, each with its line break. */
  *take(chunk: Buffer): Generator<Buffer> {
    let from = 0;
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE, from)) {
      this.#read(chunk.subarray(from, end));
      from = end + 1;
      yield this.#endLine();
    }
    this.#read(chunk.subarray(from));
  }

  #read(bytes: Buffer): void {
    let from = 0;
    for (let at = 0; at < bytes.length; at++) {
      if (this.#inString) {
        at = this.#readString(bytes, at);
        continue;
      }
      const wasDropping = this.#dropping > 0;
      this.#readStructure(bytes[at] as number);
      if (wasDropping && !this.#dropping) from = at;
      if (!wasDropping && this.#dropping) this.#keep(Buffer.concat([bytes.subarray(from, at + 1), NULL]));
    }
    if (!this.#dropping) this.#keep(bytes.subarray(from));
  }

  /** Reads up to the next quote, and returns where that is. */
  #readString(bytes: Buffer, from: number): number {
    const quote = bytes.indexOf(QUOTE as number, from);
    const end = quote < 0 ? bytes.length : quote;
    let plain = end;
    while (plain > from && bytes[plain - 1] === BACKSLASH) plain--;
    const escaped = (end - plain + Number(plain === from && this.#escaped)) % 2 === 1;
    const room = this.#dropping ? 0 : MAX_KEY_BYTES - this.#string.length;
    if (room > 0) this.#string += bytes.toString("latin1", from, Math.min(end, from + room));
    this.#inString = quote < 0 || escaped;
    this.#escaped = quote < 0 && escaped;
    return end;
  }

  #readStructure(byte: number): void {
    const path = this.#path;
    if (byte === QUOTE) {
      this.#inString = true;
      this.#string = "";
    } else if (byte === OPEN_OBJECT || byte === OPEN_LIST) {
      if (path.push("*") > MAX_DEPTH) throw this.#refusal(`is over ${MAX_DEPTH} levels deep`);
    } else if (byte === COLON && !this.#dropping && path.length > 0) {
      path[path.length - 1] = this.#string.replaceAll(".", " ");
      if (this.unwanted.includes(path.join("."))) this.#dropping = path.length;
    } else if (byte === COMMA || byte === CLOSE_OBJECT || byte === CLOSE_LIST) {
      if (this.#dropping === path.length) this.#dropping = 0;
      if (byte !== COMMA) path.pop();
    }
  }

  #keep(bytes: Buffer): void {
    this.#keptBytes += bytes.length;
    if (this.#keptBytes > MAX_LINE_BYTES) throw this.#refusal("is over 64 MiB, even without the files that it quotes");
    if (bytes.length > 0) this.#kept.push(bytes);
  }

  #endLine(): Buffer {
    const line = Buffer.concat([...this.#kept, NEWLINE]);
    this.#kept = [];
    this.#keptBytes = 0;
    this.#path = [];
    this.#inString = false;
    this.#escaped = false;
    this.#dropping = 0;
    return line;
  }

  #refusal(problem: string): TidemarkError {
    const message = `${this.program} sent a message that ${problem}. Send another message to go on.`;
    return new TidemarkError("HarnessFailed", "failed", message);
  }
}
