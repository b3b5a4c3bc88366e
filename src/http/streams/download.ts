import pLimit from "p-limit";
import { MIB } from "../../platform/disk-room.js";
import type { Log } from "../../platform/lifecycle/log.js";
import type { Call } from "../context.js";
import { type SpooledOptions, spooled } from "./spooled.js";

interface Download extends Omit<SpooledOptions, "headers"> {
  /** What the file is to be saved as. */
  name: string;
  type: string;
}

/** Each step of reading a file or an archive takes megabytes, so downloads take turns. None waits for a client in its turn. */
const inTurn = pLimit(8);

/** The headers of a file that a browser saves, and never shows. */
export function savedAs(name: string, type: string): Record<string, string> {
  const encoded = encodeURIComponent(name.replace(/\p{Surrogate}/gu, "_")).replace(/['()*]/g, "_");
  return {
    "content-type": type,
    "content-disposition": `attachment; filename*=UTF-8''${encoded}`,
    "x-content-type-options": "nosniff",
  };
}

/** A generator that waits keeps what it last gave in memory. So a large buffer is taken away from it, with no copy. */
function takeOver(step: IteratorResult<Uint8Array>): IteratorResult<Uint8Array> {
  if (step.done || step.value.length < MIB || step.value.length < step.value.buffer.byteLength) return step;
  return { value: structuredClone(step.value, { transfer: [step.value.buffer as ArrayBuffer] }) };
}

/** Answers with a file. Whatever gives the bytes must not use them again. */
export function download(
  c: Call,
  log: Log,
  bytes: AsyncIterable<Uint8Array>,
  { name, type, ...options }: Download,
): Promise<Response> {
  const source = bytes[Symbol.asyncIterator]();
  const next = (): Promise<IteratorResult<Uint8Array>> => source.next().then(takeOver);
  const taking = { next: options.holdsSlot ? next : () => inTurn(next), return: source.return?.bind(source) };
  return spooled(c, log, taking, { headers: savedAs(name, type), ...options });
}
