// The messages between a caller's thread and the engine's.
import { codeOf, type ErrorRecord, fromErrorRecord, toErrorRecord } from "../../../platform/errors.js";
import type { Rank, Ranking } from "../left-out.js";
import type { PackSink, PackSource } from "../types.js";

/** The caller, as an operation sees it. */
export interface Caller {
  source: PackSource;
  sink: PackSink;
  rank: Rank;
  onRead(): void;
  signal: AbortSignal;
}

export type Question =
  | { name: "read"; digest: string; offset: number; length: number }
  | { name: "put"; digest: string; bytes: Uint8Array }
  | { name: "rank"; repositories: string[] }
  | { name: "onRead" };

export type Answer = Uint8Array | Ranking | undefined;

export type ToEngine = { call: number } & (
  | { kind: "start"; operation: string; input: unknown }
  | { kind: "pull" }
  | { kind: "cancel" }
  | { kind: "answer"; question: number; value: Answer }
);

export type FromEngine = { call: number } & (
  | { kind: "ask"; id: number; question: Question }
  | { kind: "result"; done: boolean; value: unknown }
  | { kind: "failure"; error: ThrownError }
);

export interface ThrownError extends ErrorRecord {
  code: string | undefined;
  stack: string | undefined;
}

export function toThrown(error: unknown): ThrownError {
  return { ...toErrorRecord(error), code: codeOf(error), stack: error instanceof Error ? error.stack : undefined };
}

export function fromThrown({ code, stack, ...record }: ThrownError): Error {
  return Object.assign(fromErrorRecord(record), code ? { code } : {}, stack ? { stack } : {});
}

/** A copy that can be transferred. Posting a view would clone all of the memory behind it. */
export function transferable(bytes: Uint8Array): Uint8Array<ArrayBuffer> {
  const copy = new Uint8Array(Buffer.allocUnsafeSlow(bytes.length).buffer);
  copy.set(bytes);
  return copy;
}
