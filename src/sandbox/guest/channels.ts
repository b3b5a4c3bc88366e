// Many calls over the one byte stream between host and guest. Both sides run this code, and neither trusts the other.
import { Duplex } from "node:stream";
import { type ErrorRecord, fromErrorRecord, TidemarkError, toErrorRecord } from "../../platform/errors.js";
import { deferred } from "../../platform/lifecycle/latch.js";

// A frame is a type (1 byte), a channel id (4), a payload length (4) and the payload.
const OPEN = 1;
const DATA = 2;
const END = 3;
const CREDIT = 4;
const RESET = 5;
const PING = 6;
const HEADER_BYTES = 9;

/** A sender may be this far ahead of the reader on each channel. */
const WINDOW_BYTES = 1024 * 1024;
const MAX_DATA_BYTES = 256 * 1024;
const MAX_FRAME_BYTES = 8 * 1024 * 1024;
const MAX_CHANNELS = 256;
const MAX_UNSENT_BYTES = 128 * 1024 * 1024;

type Callback = (error?: Error | null) => void;
type Send = (type: number, payload: Uint8Array, done?: Callback) => void;

function json(value: unknown): Buffer {
  return Buffer.from(JSON.stringify(value ?? null));
}

function violation(what: string): TidemarkError {
  return new TidemarkError("SandboxProtocolError", "failed", `The sandbox's connection carried ${what}.`);
}

function parseError(value: unknown): Error {
  const { name, kind, message } = (value ?? {}) as Partial<ErrorRecord>;
  if (typeof name !== "string" || !/^\w{1,64}$/.test(name) || typeof message !== "string") {
    throw violation("a malformed error");
  }
  return fromErrorRecord({ name, kind: kind === "unavailable" ? kind : "failed", message: message.slice(0, 8192) });
}

/** One call: bytes in both directions with backpressure, and a JSON result from each side when it ends. */
export class Channel extends Duplex {
  readonly #result = deferred<unknown>();
  #ownResult: unknown;
  #credit = WINDOW_BYTES;
  #blocked: (() => void) | undefined;
  #unacknowledged = 0;
  #sentEnd = false;
  #receivedEnd = false;

  constructor(
    private readonly send: Send,
    private readonly forget: () => void,
  ) {
    super();
    // The error also rejects `result` and any read or write, so a caller need not listen as well.
    this.on("error", () => {});
  }

  /** What the other side passed to `finish`. */
  get result(): Promise<unknown> {
    return this.#result.promise;
  }

  /** Ends this side, after all that was written. */
  finish(result?: unknown): void {
    this.#ownResult = result;
    this.end();
  }

  /** Reads the other side to its end. */
  async bytes(maxBytes: number): Promise<Buffer> {
    const chunks: Buffer[] = [];
    let size = 0;
    for await (const chunk of this.iterator({ destroyOnReturn: false })) {
      size += chunk.length;
      if (size > maxBytes) throw violation(`more than ${maxBytes} bytes in one call`);
      chunks.push(chunk);
    }
    return Buffer.concat(chunks, size);
  }

  receive(type: number, payload: Buffer): void {
    if (type === CREDIT) {
      this.#credit = Math.min(WINDOW_BYTES, this.#credit + payload.readUInt32BE());
      const blocked = this.#blocked;
      this.#blocked = undefined;
      blocked?.();
    } else if (type === RESET) {
      const error = parseError(JSON.parse(payload.toString()));
      this.#sentEnd = this.#receivedEnd = true;
      this.destroy(error);
    } else if (this.#receivedEnd) {
      throw violation("data after the end of a call");
    } else if (type === DATA) {
      this.#unacknowledged += payload.length;
      if (this.#unacknowledged > WINDOW_BYTES) throw violation("more data than there was room for");
      this.push(payload);
    } else {
      this.#receivedEnd = true;
      this.#result.resolve(JSON.parse(payload.toString()));
      this.push(null);
      if (this.#sentEnd) this.forget();
    }
  }

  override _read(): void {
    if (this.#unacknowledged < WINDOW_BYTES / 4) return;
    const amount = Buffer.alloc(4);
    amount.writeUInt32BE(this.#unacknowledged);
    this.#unacknowledged = 0;
    this.send(CREDIT, amount);
  }

  override _write(chunk: Buffer, encoding: BufferEncoding, done: Callback): void {
    if (chunk.length === 0 || this.destroyed) {
      done();
    } else if (this.#credit === 0) {
      this.#blocked = () => this._write(chunk, encoding, done);
    } else {
      const size = Math.min(chunk.length, this.#credit, MAX_DATA_BYTES);
      this.#credit -= size;
      this.send(DATA, chunk.subarray(0, size), () => this._write(chunk.subarray(size), encoding, done));
    }
  }

  override _final(done: Callback): void {
    this.#sentEnd = true;
    this.send(END, json(this.#ownResult));
    if (this.#receivedEnd) this.forget();
    done();
  }

  override _destroy(error: Error | null, done: Callback): void {
    const cause = error ?? new Error("The call was abandoned.");
    if (!this.#sentEnd || !this.#receivedEnd) this.send(RESET, json(toErrorRecord(cause)));
    this.#result.reject(cause);
    this.forget();
    done(error);
  }
}

/** Serves one call and returns its result. An error is passed to the caller. */
export type Handler = (request: unknown, channel: Channel) => Promise<unknown>;

export class Channels {
  /** Rises with every frame from the other side. */
  framesReceived = 0;
  readonly #channels = new Map<number, Channel>();
  #pending: Buffer[] = [];
  #pendingBytes = 0;
  #neededBytes = HEADER_BYTES;
  #nextId: number;
  #failure: Error | undefined;

  constructor(
    private readonly stream: Duplex,
    side: "host" | "guest",
    private readonly handle: Handler,
    private readonly onViolation: (error: Error) => void,
  ) {
    this.#nextId = side === "host" ? 1 : 2;
    stream.on("data", (chunk: Buffer) => {
      try {
        if (!this.#failure) this.#read(chunk);
      } catch (error) {
        onViolation(error instanceof TidemarkError ? error : violation("a malformed frame"));
      }
    });
  }

  open(request: object): Channel {
    const id = this.#nextId;
    this.#nextId += 2;
    const channel = this.#add(id);
    if (this.#failure) channel.destroy(this.#failure);
    this.#send(OPEN, id, json(request));
    return channel;
  }

  /** A call with no bytes in either direction. */
  call(request: object): Promise<unknown> {
    const channel = this.open(request);
    channel.resume().finish();
    return channel.result;
  }

  ping(): void {
    this.#send(PING, 0, Buffer.alloc(0));
  }

  /** Fails every call, open or yet to come. */
  close(error: Error): void {
    this.#failure ??= error;
    for (const channel of this.#channels.values()) channel.destroy(this.#failure);
  }

  #add(id: number): Channel {
    const channel = new Channel(
      (type, payload, done) => this.#send(type, id, payload, done),
      () => this.#channels.delete(id),
    );
    this.#channels.set(id, channel);
    return channel;
  }

  #send(type: number, id: number, payload: Uint8Array, done?: Callback): void {
    if (this.#failure) return;
    const header = Buffer.allocUnsafe(HEADER_BYTES);
    header.writeUInt8(type);
    header.writeUInt32BE(id, 1);
    header.writeUInt32BE(payload.length, 5);
    this.stream.cork();
    this.stream.write(header);
    this.stream.write(payload, done);
    this.stream.uncork();
    if (this.stream.writableLength > MAX_UNSENT_BYTES) this.onViolation(violation("calls whose answers nobody read"));
  }

  #read(chunk: Buffer): void {
    this.#pending.push(chunk);
    this.#pendingBytes += chunk.length;
    if (this.#pendingBytes < this.#neededBytes) return;
    let rest = this.#pending.length === 1 ? chunk : Buffer.concat(this.#pending);
    for (;;) {
      this.#neededBytes = HEADER_BYTES + (rest.length < HEADER_BYTES ? 0 : rest.readUInt32BE(5));
      if (this.#neededBytes > MAX_FRAME_BYTES) throw violation(`a frame of over ${MAX_FRAME_BYTES} bytes`);
      if (rest.length < this.#neededBytes || this.#failure) break;
      this.#dispatch(rest.readUInt8(), rest.readUInt32BE(1), rest.subarray(HEADER_BYTES, this.#neededBytes));
      rest = rest.subarray(this.#neededBytes);
    }
    this.#pending = rest.length > 0 ? [rest] : [];
    this.#pendingBytes = rest.length;
  }

  #dispatch(type: number, id: number, payload: Buffer): void {
    this.framesReceived++;
    if (type < OPEN || type > PING) throw violation("an unknown kind of frame");
    if (type === PING) return;
    if (type !== OPEN) {
      // Frames for a call that this side has abandoned may still be on their way.
      this.#channels.get(id)?.receive(type, payload);
      return;
    }
    if (id % 2 === this.#nextId % 2 || this.#channels.has(id)) throw violation("a call with a wrong id");
    const request: unknown = JSON.parse(payload.toString());
    const channel = this.#add(id);
    if (this.#channels.size > MAX_CHANNELS) {
      channel.destroy(new Error(`A sandbox may have ${MAX_CHANNELS} calls open at once.`));
      return;
    }
    this.handle(request, channel).then(
      (result) => channel.writableEnded || channel.resume().finish(result),
      (error) => channel.destroy(error),
    );
  }
}
