// What the server and the embedded database's thread say to each other. Each order gets one answer, in turn.

export type Order =
  | { kind: "open"; directory: string; reservePath: string | undefined }
  /** With a `name`, the statement is planned once and kept. */
  | { kind: "query"; text: string; values: readonly unknown[]; name: string | undefined }
  | { kind: "script"; text: string }
  | { kind: "commit" }
  | { kind: "close" };

/** An error loses its class and its fields between threads, so it travels as the fields. */
export interface Refusal {
  message: string;
  code?: string;
}

export type Answer = { rows: unknown[] } | { refusal: Refusal };

/** The thread's exit code when a write found no room. */
export const OUT_OF_ROOM = 28;
