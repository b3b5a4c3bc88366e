// The interface between the state routes and an agent that keeps more of a thread's state than its values.

import type { JsonObject } from "../../platform/json.js";
import type { Base, Checkpoint } from "../../storage/checkpoints/rows.js";
import type { Journal } from "./agent.js";

export interface CheckpointAddress {
  thread_id: string;
  checkpoint_ns: string;
  checkpoint_id: string | null;
  checkpoint_map: JsonObject | null;
}

export interface TaskView {
  id: string;
  name: string;
  path?: unknown;
  error: string | null;
  interrupts: { id?: string; value?: unknown }[];
  /** Where a subgraph's own checkpoints are. */
  checkpoint: JsonObject | null;
  state: StateView | null;
  result?: unknown;
}

/** A thread's state as the API shows it. */
export interface StateView {
  values: unknown;
  next: string[];
  tasks: TaskView[];
  checkpoint: CheckpointAddress | null;
  parent_checkpoint: CheckpointAddress | null;
  metadata: JsonObject;
  created_at: Date | string | null;
}

/** With no id it is the latest, and with no namespace the top level's. */
export interface Whereabouts {
  checkpoint_id?: string;
  checkpoint_ns?: string;
  checkpoint_map?: JsonObject;
}

export interface HistoryQuery {
  checkpoint_ns?: string;
  limit: number;
  before?: string;
  metadata?: JsonObject;
}

export interface Superstep {
  updates: { values?: unknown; command?: JsonObject; as_node?: string }[];
}

/** A thread outside any run. What is added to `journal` is stored only if the thread is still at rest, at `head`. */
export interface ThreadAtHand {
  threadId: string;
  head: Base | undefined;
  journal: Journal;
  /** The thread's checkpoints, newest first. */
  checkpoints(before?: string): AsyncIterable<Checkpoint>;
}

/** Its agent's checkpoints must have the agent's name in `native.agent`. */
export interface StateKeeper {
  /** `undefined` if there is no such checkpoint. */
  read(thread: ThreadAtHand, where: Whereabouts, subgraphs: boolean): Promise<StateView | undefined>;
  history(thread: ThreadAtHand, query: HistoryQuery): Promise<StateView[]>;
  /** Adds the new checkpoints to the journal, and returns the last one's place. */
  update(owner: string, thread: ThreadAtHand, where: Whereabouts, supersteps: Superstep[]): Promise<JsonObject>;
}
