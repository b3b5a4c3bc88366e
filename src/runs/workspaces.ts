import type { Storage } from "../checkpoints/packs.js";
import { type LeasedReader, openSnapshot } from "../checkpoints/reading.js";
import { type Checkpoint, findCheckpoint, removedError } from "../checkpoints/rows.js";
import { TidemarkError } from "../errors.js";
import type { Principal } from "../principal.js";
import type { SkippedEntry, Snapshot } from "../snapshots/types.js";
import { getRun } from "./rows.js";

export interface WorkspaceInfo {
  checkpoint_id: string;
  thread_id: string;
  run_id: string;
  /** Whether this is a step, and not a completed turn. */
  partial: boolean;
  pinned: boolean;
  created_at: string;
  /** The size of the files' contents. */
  size: number;
  /** The size of the objects that hold them, which other checkpoints may share. */
  stored_size: number;
  entries: number;
  /** The first of the `skipped_count` entries that could not be captured, such as sockets. */
  skipped: SkippedEntry[];
  skipped_count: number;
}

export interface RunLocator {
  threadId: string;
  runId: string;
  /** Reads the last step of a run that is not a completed turn. */
  partial?: boolean;
}

export interface OpenWorkspace extends LeasedReader {
  info: WorkspaceInfo;
}

function describe(checkpoint: Checkpoint, { bytes, entries, packs, skipped, skippedCount }: Snapshot): WorkspaceInfo {
  return {
    checkpoint_id: checkpoint.checkpointId,
    thread_id: checkpoint.threadId,
    run_id: checkpoint.runId,
    partial: checkpoint.kind !== "turn",
    pinned: checkpoint.pinned,
    created_at: checkpoint.createdAt.toISOString(),
    size: bytes,
    stored_size: packs.reduce((sum, pack) => sum + pack.size, 0),
    entries,
    skipped,
    skipped_count: skippedCount,
  };
}

/** The files that runs left, read from the store with no sandbox. */
export class Workspaces {
  constructor(private readonly storage: Storage) {}

  async describe(principal: Principal, locator: RunLocator): Promise<WorkspaceInfo> {
    return describe(...(await this.#find(principal, locator)));
  }

  async open(principal: Principal, locator: RunLocator): Promise<OpenWorkspace> {
    const [checkpoint, snapshot] = await this.#find(principal, locator);
    return {
      info: describe(checkpoint, snapshot),
      ...(await openSnapshot(this.storage, checkpoint.checkpointId, snapshot)),
    };
  }

  async #find(principal: Principal, locator: RunLocator): Promise<[Checkpoint, Snapshot]> {
    const { threadId, runId, partial } = locator;
    const run = await getRun(this.storage.db, principal, threadId, runId);
    const checkpoint = await findCheckpoint(this.storage.db, threadId, run.checkpoint_id);
    // The run has ended since it was read, and that step has gone.
    if (!checkpoint && run.checkpoint_id && run.status === "running") return this.#find(principal, locator);
    if (!checkpoint || (checkpoint.kind !== "turn" && !partial)) {
      const step = checkpoint ? "Pass partial=true to read its last step." : "It has stored no step.";
      const message = `Run ${runId} is not a completed turn: its status is ${run.status}. ${step}`;
      throw new TidemarkError("RunNotCompleted", "conflict", message);
    }
    if (checkpoint.removedAt) throw removedError(checkpoint.checkpointId);
    if (!checkpoint.snapshots) {
      throw new TidemarkError("WorkspaceNotFound", "not-found", `${run.graph_id} is an agent with no workspace.`);
    }
    return [checkpoint, checkpoint.snapshots.workspace];
  }
}
