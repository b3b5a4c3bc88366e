import { sha256 } from "../../../platform/sha256.js";
import type { PackSink } from "../types.js";
import type { Frame } from "./frame.js";
import type { Block, PackName } from "./model.js";

/** A skippable zstd frame that names the format, so `zstd -d` reads a whole pack. */
const PACK_HEADER = Buffer.from("\x50\x2a\x4d\x18\x08\0\0\0tmpack01", "latin1");

/** A pack this full is sealed. One more block of the largest size still leaves it under `MAX_PACK_BYTES`. */
const FULL_BYTES = 6 * 1024 * 1024;
const MAX_UPLOADS = 8;
const MAX_UPLOAD_BYTES = 64 * 1024 * 1024;

/** Collects frames into packs and uploads them in the background. */
export class PackWriter {
  /** The size of each pack that was given to the sink. */
  readonly sizes = new Map<string, number>();
  readonly #sink: PackSink;
  readonly #uploads = new Set<Promise<void>>();
  readonly #waiting: { digest: string; bytes: Uint8Array }[] = [];
  #unsentBytes = 0;
  #failure: { error: unknown } | undefined;
  #name: PackName = { digest: "" };
  #parts: Uint8Array[] = [PACK_HEADER];
  #length = PACK_HEADER.length;

  constructor(sink: PackSink) {
    this.#sink = sink;
  }

  /** The pack that the next frame goes into. */
  get open(): PackName {
    return this.#name;
  }

  get openBytes(): number {
    return this.#length;
  }

  add({ bytes, size, digest }: Frame): Block {
    const block = { pack: this.#name, offset: this.#length, length: bytes.length, size, digest };
    this.#parts.push(bytes);
    this.#length += bytes.length;
    if (this.#length >= FULL_BYTES) this.seal();
    return block;
  }

  seal(): void {
    if (this.#parts.length === 1) return;
    // Outside Node's shared pool, so that it can be handed to another thread with no copy.
    const bytes = new Uint8Array(Buffer.allocUnsafeSlow(this.#length).buffer);
    let offset = 0;
    for (const part of this.#parts) {
      bytes.set(part, offset);
      offset += part.length;
    }
    const digest = sha256(bytes);
    this.#name.digest = digest;
    this.#name = { digest: "" };
    this.#parts = [PACK_HEADER];
    this.#length = PACK_HEADER.length;
    if (this.sizes.has(digest)) return;
    this.sizes.set(digest, bytes.length);
    this.#unsentBytes += bytes.length;
    this.#waiting.push({ digest, bytes });
    this.#startUploads();
  }

  /** Waits while the sink is too far behind. */
  ready(): Promise<void> {
    return this.#drain(MAX_UPLOAD_BYTES);
  }

  /** Seals the open pack and waits until every pack is durable. */
  finish(): Promise<void> {
    this.seal();
    return this.#drain(0);
  }

  #startUploads(): void {
    while (!this.#failure && this.#uploads.size < MAX_UPLOADS) {
      const pack = this.#waiting.shift();
      if (!pack) return;
      const { length } = pack.bytes;
      const upload = this.#sink
        .put(pack.digest, pack.bytes)
        .catch((error: unknown) => {
          this.#failure ??= { error };
        })
        .then(() => {
          this.#uploads.delete(upload);
          this.#unsentBytes -= length;
          this.#startUploads();
        });
      this.#uploads.add(upload);
    }
  }

  async #drain(bytes: number): Promise<void> {
    while (!this.#failure && this.#unsentBytes > bytes) await Promise.race(this.#uploads);
    if (this.#failure) throw this.#failure.error;
  }
}
