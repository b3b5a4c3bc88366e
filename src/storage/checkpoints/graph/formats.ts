import type { JsonObject } from "../../../platform/json.js";

/** A graph whose checkpointer is the server's own, and one whose checkpointer is outside the database. */
export const GRAPH_FORMAT = "graph";
export const EXTERNAL_GRAPH_FORMAT = "externally checkpointed graph";

/** What a graph's checkpoints in the thread hold beside values and tasks. */
export interface GraphNative {
  agent: string;
  /** What the runs of `giver` have been given so far, which their next one starts from. */
  configurable: JsonObject;
  /** The owner for whom the checkpoint was written. Without it, `configurable` may hold anybody's values. */
  giver?: string;
  /** The same for each of the others who have run on a shared thread. */
  others?: [giver: string, configurable: JsonObject][];
  /** What the latest run's assistant added to that. */
  defaults?: JsonObject;
  /** It has a delta channel, whose value is rebuilt from earlier checkpoints. */
  replays?: true;
}

/** A checkpointer outside the database, as far as copying and pruning need it. */
export interface ExternalStates {
  /** Copies what a checkpoint needs, and then calls `commit`. Whatever a failure or a crash leaves is deleted later. */
  copy(from: CopyPoint, forkId: string, commit: () => Promise<void>): Promise<void>;
  /** Deletes top-level checkpoints, and their subgraphs', if the checkpointer has a way to. */
  remove(threadId: string, checkpointIds: string[]): Promise<void>;
}

export interface CopyPoint {
  threadId: string;
  checkpointId: string;
  /** Whether to take the work that went on from it too: a run stopped there, with that work in its state. */
  withPending: boolean;
}
