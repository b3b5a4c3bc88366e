import { createRequire } from "node:module";
import zlib from "node:zlib";
import { addonFile, wasmLoaderFile } from "../runtime-files.js";

const LEVEL = 3;

export interface Zstd {
  compress(bytes: Buffer): Buffer;
  /** Takes one frame that declares `size` as its content size. zstd itself then refuses to produce more. */
  decompress(frame: Buffer, size: number): Buffer;
}

interface ZlibWithZstd {
  zstdCompressSync?(bytes: Buffer, options: object): Buffer;
  zstdDecompressSync(frame: Buffer, options: object): Buffer;
}

interface Addon {
  Encoder: new (level: number) => { encodeSync(bytes: Buffer): Buffer };
  Decoder: new () => { decodeSync(frame: Buffer): Buffer };
}

interface Wasm {
  isLoaded: Promise<void>;
  compress(bytes: Buffer, level: number): Buffer;
  decompress(frame: Buffer, size: number): Buffer;
}

const load = createRequire(import.meta.url);

export function builtInZstd(): Zstd | undefined {
  const { zstdCompressSync, zstdDecompressSync } = zlib as unknown as ZlibWithZstd;
  if (!zstdCompressSync) return undefined;
  return {
    compress: (bytes) => zstdCompressSync(bytes, { pledgedSrcSize: bytes.length }),
    decompress: (frame, size) => zstdDecompressSync(frame, { maxOutputLength: size, chunkSize: size + 64 }),
  };
}

/** The addon writes a six-byte header with a window size. The format wants one with the content size. */
function withContentSize(frame: Buffer, size: number): Buffer {
  if ((frame[4] as number) & 0xe3) return frame;
  const header = Buffer.alloc(9);
  frame.copy(header, 0, 0, 4);
  header[4] = (frame[4] as number) | 0xa0;
  header.writeUInt32LE(size, 5);
  return Buffer.concat([header, frame.subarray(6)]);
}

export function addonZstd(): Zstd | undefined {
  const file = addonFile();
  if (!file) return undefined;
  try {
    const { Encoder, Decoder } = load(file) as Addon;
    const encoder = new Encoder(LEVEL);
    const decoder = new Decoder();
    return {
      compress: (bytes) => withContentSize(encoder.encodeSync(bytes), bytes.length),
      decompress: (frame) => decoder.decodeSync(frame),
    };
  } catch {
    // A sandbox image can have another C library or processor than the host that the addon was installed for.
    return undefined;
  }
}

export async function wasmZstd(): Promise<Zstd> {
  const wasm = load(wasmLoaderFile()) as Wasm;
  await wasm.isLoaded;
  return { compress: (bytes) => wasm.compress(bytes, LEVEL), decompress: wasm.decompress };
}

let fastest: Zstd | Promise<Zstd> | undefined;

/** The fastest implementation that works here. They all read each other's frames. */
export async function loadZstd(): Promise<Zstd> {
  fastest ??= builtInZstd() ?? addonZstd() ?? wasmZstd();
  return fastest;
}
