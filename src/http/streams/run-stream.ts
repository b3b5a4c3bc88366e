import { z } from "zod";
import type { Frame } from "../../client/wire/streams.js";
import { place, STREAM_MODES } from "../../client/wire/streams.js";
import type { ThreadLog } from "../../engine/events/thread-log.js";
import { ROLLED_BACK } from "../../engine/runs/cancelled.js";
import { isFinished, type Run } from "../../engine/runs/rows.js";
import type { Runs } from "../../engine/runs/runs.js";
import { choice } from "../../platform/config/suggestions.js";
import { TidemarkError } from "../../platform/errors.js";
import type { Log } from "../../platform/lifecycle/log.js";
import type { Screen, ScreenFor } from "../access/screen.js";
import type { Call } from "../context.js";
import { check, readList, readQuery } from "../requests.js";
import { endFrame, StreamModes } from "./stream-modes.js";
import { eventStream } from "./streaming.js";

/**
 * A place in a run's stream. A frame's id is its event's `seq`. When one event makes several frames, the earlier ones
 * are `<seq - 1>.0001`, `.0002` and so on, so a stream can resume between any two frames and ids still rise.
 */
export interface Cursor {
  seq: number;
  /** How many frames of the next event have been sent. */
  frames: number;
}

const START: Cursor = { seq: 0, frames: 0 };

export function formatCursor({ seq, frames }: Cursor): string {
  return frames > 0 ? `${seq}.${String(frames).padStart(4, "0")}` : String(seq);
}

/** `last` is the highest `seq` of the run or thread that is being read. */
export function readCursor(lastEventId: string, last: number, of: "run" | "thread"): Cursor {
  if (lastEventId === "-1" || lastEventId === "-") return START;
  const [, seq, frames = 0] = /^(\d{1,15})(?:\.(\d{1,9}))?$/.exec(lastEventId) ?? [];
  if (seq !== undefined && Number(seq) <= last) return { seq: Number(seq), frames: Number(frames) };
  const message = `Last-Event-ID must be the id of one of this ${of}'s events, or -1 for all of them.`;
  throw new TidemarkError("InvalidRequest", "invalid", message);
}

/** With no id the stream has only what happens from now on, which always includes how the run ended. */
function parseCursor(lastEventId: string | undefined, run: Run): Cursor {
  const last = run.last_seq ?? 0;
  return lastEventId ? readCursor(lastEventId, last, "run") : { seq: isFinished(run) ? last - 1 : last, frames: 0 };
}

export function format({ event, data }: Frame, cursor?: Cursor): string {
  return `event: ${event}\ndata: ${JSON.stringify(data ?? null)}\n${cursor ? `id: ${formatCursor(cursor)}\n` : ""}\n`;
}

/** Those of one event's frames that come after the cursor. */
export function formatFrames(frames: Frame[], seq: number, cursor: Cursor): string {
  if (seq <= cursor.seq) return "";
  return frames
    .map((frame, index) =>
      format(frame, index + 1 < frames.length ? { seq: seq - 1, frames: index + 1 } : { seq, frames: 0 }),
    )
    .slice(seq === cursor.seq + 1 ? cursor.frames : 0)
    .join("");
}

export function formatGap(runId: string, through: number, cursor: Cursor): string {
  return formatFrames([{ event: "gap", data: { run_id: runId, through } }], through, { ...cursor, frames: 0 });
}

/** A run's server-sent events after `cursor`, until it ends. */
async function* runStream(
  runs: Runs,
  screen: Screen,
  run: Run,
  modes: StreamModes,
  cursor: Cursor,
  signal: AbortSignal,
): AsyncGenerator<string> {
  const onlyEndIsLeft = isFinished(run) && cursor.seq + 1 >= (run.last_seq ?? 0);
  const after = modes.needsHistory && !onlyEndIsLeft ? 0 : cursor.seq;
  for await (const entry of runs.follow(run, after, modes.channels, signal)) {
    if (entry.type === "deleted") {
      const why = await runs.whyGone(run);
      if (why !== ROLLED_BACK) yield format({ event: "error", data: why });
      return yield format(endFrame(run.run_id, "interrupted", why));
    }
    const text =
      entry.type === "gap"
        ? formatGap(run.run_id, entry.through, cursor)
        : formatFrames(modes.frames(await screen.event(run.thread_id, entry.event)), entry.event.seq, cursor);
    if (text) yield text;
  }
}

interface RunStreamOptions {
  /** Whether the run was there before this request, which may then choose its modes and where to start. */
  joining: boolean;
  cancelOnDisconnect: boolean;
  onDisconnect(): void;
  /** The run's address. */
  path: string;
}

export const eventId = z.string().optional().describe("The stream resumes after this event. `-1` gives all of them.");
export const resuming = z.object({ "Last-Event-ID": eventId });
export const namespaceList = z.array(z.string().max(2048)).max(100);

async function joinAt(c: Call, threadLog: ThreadLog, run: Run): Promise<Cursor> {
  const query = readQuery(c, place);
  const lastEventId = c.req.header("last-event-id") || query.last_event_id;
  if (!query.checkpoint_id || (lastEventId && lastEventId !== "-1")) return parseCursor(lastEventId, run);
  return { seq: (await threadLog.checkpointSeq(run, query.checkpoint_id)) ?? 0, frames: 0 };
}

export interface RunSources {
  runs: Runs;
  threadLog: ThreadLog;
  screenFor: ScreenFor;
  log: Log;
}

/** Answers a request with a run's stream. */
export async function streamRun(
  c: Call,
  { runs, threadLog, screenFor, log }: RunSources,
  run: Run,
  options: RunStreamOptions,
): Promise<Response> {
  const { joining, onDisconnect, path } = options;
  const asked = joining ? readList(c, "stream_mode", choice(STREAM_MODES)) : undefined;
  const names = [...new Set(asked ?? run.request.stream_mode)];
  const namespaces = check(namespaceList, c.req.queries("namespace") ?? [], "namespace");
  const cursor = joining ? await joinAt(c, threadLog, run) : START;
  // A client that reconnects before its first event has no id to send, so its place is in the address.
  const query = new URLSearchParams({ last_event_id: formatCursor(cursor) });
  for (const name of names) query.append("stream_mode", name);
  for (const namespace of namespaces) query.append("namespace", namespace);
  if (options.cancelOnDisconnect) query.set("cancel_on_disconnect", "1");
  const modes = new StreamModes(names, run.request.stream_subgraphs, namespaces);
  return eventStream(c, log, {
    headers: { "content-location": path, location: `${path}/stream?${query}` },
    chunks: (signal) => runStream(runs, screenFor(c.var.principal), run, modes, cursor, signal),
    onDisconnect,
  });
}
