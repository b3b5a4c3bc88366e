// A thread's state as the API shows it, and how a caller says which state it means.

import type { Checkpoint as ListedCheckpoint } from "../../client/wire/state.js";
import type { JsonObject } from "../../platform/json.js";
import { type Checkpoint, NO_RUN } from "../../storage/checkpoints/rows.js";
import type { StoredState } from "./stored-state.js";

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
export interface StatePlace {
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

export function describeCheckpoint({
  runId,
  kind,
  pinned,
  removedAt,
  eventSeq,
}: Checkpoint): Pick<ListedCheckpoint, "run_id" | "kind" | "pinned" | "files_removed" | "event_seq"> {
  const run_id = runId === NO_RUN ? null : runId;
  return { run_id, kind, pinned, files_removed: removedAt !== null, event_seq: eventSeq };
}

export function metadataOf(checkpoint: Checkpoint): JsonObject {
  return { source: "loop", ...describeCheckpoint(checkpoint) };
}

export function viewOfStored(thread_id: string, { checkpoint, values, tasks }: StoredState): StateView {
  const at = (checkpoint_id: string | null): CheckpointAddress => ({
    thread_id,
    checkpoint_ns: "",
    checkpoint_id,
    checkpoint_map: null,
  });
  return {
    values,
    next: tasks.map((task) => task.name),
    tasks: tasks.map((task) => ({ ...task, error: null, checkpoint: null, state: null })),
    checkpoint: at(checkpoint?.checkpointId ?? null),
    parent_checkpoint: checkpoint?.parentId ? at(checkpoint.parentId) : null,
    metadata: checkpoint ? metadataOf(checkpoint) : {},
    created_at: checkpoint?.createdAt ?? null,
  };
}
