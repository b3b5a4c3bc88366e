import type { Scene } from "./scene.js";

/** `stock saver` is LangGraph's own `PostgresSaver`, to compare the library with. */
export const INTERFACES = ["HTTP", "SDK", "command", "library", "stock saver"] as const;
export type Interface = (typeof INTERFACES)[number];

/** It is given what `fresh` made, and resolves with its answer. */
type Call = (fresh: string) => Promise<unknown>;

/** One job, and its call through each interface that offers it. */
export interface Case extends Partial<Record<Interface, Call>> {
  /** How the job itself grows with the feature's input. */
  grows: "constant" | "linear";
  /** What every call must answer. */
  expect: unknown;
  /** Makes what one call uses up, such as a thread to delete. It is not timed. */
  fresh?(): Promise<string>;
  /** Each call takes too long to repeat. */
  once?: boolean;
}

export interface Feature {
  /** How many of `unit` the small input has. */
  small: number;
  unit: string;
  /** Makes an input of `size`, and returns the cases on it by name. They run in that order. */
  setUp(scene: Scene, size: number): Promise<Record<string, Case>>;
}
