// Following a thread: the per-run streams of all its runs, one after another.

import { type Frame, STREAM_MODES, type ThreadMode } from "../../client/wire/streams.js";
import { isRunLifecycle, type LoggedEvent } from "../../engine/events/event.js";
import type { ThreadLog } from "../../engine/events/thread-log.js";
import type { Run } from "../../engine/runs/rows.js";
import type { Runs } from "../../engine/runs/runs.js";
import type { Thread } from "../../engine/threads/threads.js";
import { unlessNotFound } from "../../platform/errors.js";
import type { Principal } from "../../platform/principal.js";
import type { Screen } from "../access/screen.js";
import { type Cursor, format, formatFrames, formatGap } from "./run-stream.js";
import { StreamModes } from "./stream-modes.js";

export interface Following {
  principal: Principal;
  thread: Thread;
  modes: readonly ThreadMode[];
  cursor: Cursor;
  /** Where the run that the cursor is in began. Some frames depend on the events since. */
  runStart: number;
}

function runDone(runId: string): Frame {
  return { event: "metadata", data: { run_id: runId, status: "run_done" } };
}

class Follower {
  /** The frames of the run that logged last. */
  #current: { runId: string; modes: StreamModes | undefined } | undefined;
  #headId: string | null;
  readonly #screen: Screen;

  constructor(
    private readonly runs: Runs,
    screen: Screen,
    private readonly following: Following,
  ) {
    this.#headId = following.thread.head_id;
    this.#screen = screen;
  }

  async frames(event: LoggedEvent): Promise<Frame[]> {
    const { runId, attempt } = event;
    const ofRuns = this.#has("run_modes") || this.#has("lifecycle");
    if (event.channel === "input.answered") {
      const answered = (event.data as { interrupt_ids: string[] }).interrupt_ids;
      return ofRuns ? [{ event: "interrupts", data: { run_id: runId, answered } }] : [];
    }
    if (!isRunLifecycle(event)) {
      const modes = await this.#modesOf(runId);
      return modes?.frames(await this.#screen.event(this.following.thread.thread_id, event)) ?? [];
    }
    const { status, error, error_name } = event.data;
    if (!status) return ofRuns ? [{ event: "metadata", data: { run_id: runId, attempt } }] : [];
    const failed = error !== undefined && this.#has("run_modes");
    const reached = this.#has("state_update") ? (await this.#run(runId))?.checkpoint_id : undefined;
    return [
      ...(failed ? [{ event: "error", data: { run_id: runId, error: error_name, message: error } }] : []),
      ...(reached ? await this.#state(reached) : []),
      ...(ofRuns ? [runDone(runId)] : []),
    ];
  }

  /** A state that no run's end has told of, such as one that a caller wrote. */
  async atRest(headId: string | null): Promise<Frame[]> {
    return this.#has("state_update") && headId && headId !== this.#headId ? this.#state(headId) : [];
  }

  async #state(checkpointId: string): Promise<Frame[]> {
    const { thread } = this.following;
    this.#headId = checkpointId;
    const state = await this.#screen.state(thread, { checkpoint_id: checkpointId }).catch(unlessNotFound);
    return state ? [{ event: "state_update", data: state }] : [];
  }

  async #modesOf(runId: string): Promise<StreamModes | undefined> {
    if (this.#current?.runId !== runId) {
      const request = this.#has("run_modes") ? (await this.#run(runId))?.request : undefined;
      this.#current = { runId, modes: request && new StreamModes(request.stream_mode, request.stream_subgraphs) };
    }
    return this.#current.modes;
  }

  #run(runId: string): Promise<Run | undefined> {
    const { principal, thread } = this.following;
    return this.runs.get(principal, thread.thread_id, runId).catch(unlessNotFound);
  }

  #has(mode: ThreadMode): boolean {
    return this.following.modes.includes(mode);
  }
}

/** A thread's server-sent events after the cursor, until it is deleted. */
export async function* threadStream(
  threadLog: ThreadLog,
  runs: Runs,
  screen: Screen,
  following: Following,
  signal: AbortSignal,
): AsyncGenerator<string> {
  const { principal, thread, modes, cursor, runStart } = following;
  const follower = new Follower(runs, screen, following);
  const everything = modes.includes("run_modes");
  const channels = ["input.answered", ...(everything ? new StreamModes(STREAM_MODES, true).channels : [])];
  const ref = { owner: principal.owner, threadId: thread.thread_id, filter: principal.filter };
  const after = everything ? runStart : cursor.seq;
  for await (const entry of threadLog.follow(ref, { after, channels, signal })) {
    if (entry.type === "deleted") return;
    let text = "";
    if (entry.type === "event") text = formatFrames(await follower.frames(entry.event), entry.event.seq, cursor);
    else if (entry.type === "gap") text = formatGap(entry.run.runId, entry.through, cursor);
    else if (entry.type === "erased")
      text = modes.every((mode) => mode === "state_update") ? "" : format(runDone(entry.run.runId));
    else if (!entry.busy) text = (await follower.atRest(entry.headId)).map((frame) => format(frame)).join("");
    if (text) yield text;
  }
}
