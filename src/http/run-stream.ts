import { TidemarkError } from "../errors.js";
import { isFinished, type Run } from "../runs/rows.js";
import type { Runs } from "../runs/runs.js";
import { endFrame, type Frame, type StreamModes } from "./stream-modes.js";

/**
 * A place in a run's stream. A frame's id is its event's `seq`. When one event makes several frames, the earlier ones
 * are `<seq - 1>.0001`, `.0002` and so on, so a stream can resume between any two frames and ids still rise.
 */
export interface Cursor {
  seq: number;
  /** How many frames of the next event have been sent. */
  frames: number;
}

export const START: Cursor = { seq: 0, frames: 0 };

export function formatCursor({ seq, frames }: Cursor): string {
  return frames > 0 ? `${seq}.${String(frames).padStart(4, "0")}` : String(seq);
}

/** With no id the stream has only what happens from now on, which always includes how the run ended. */
export function parseCursor(lastEventId: string | undefined, run: Run): Cursor {
  const last = run.last_seq ?? 0;
  if (!lastEventId) return { seq: isFinished(run) ? last - 1 : last, frames: 0 };
  if (lastEventId === "-1" || lastEventId === "-") return START;
  const [, seq, frames = 0] = /^(\d{1,15})(?:\.(\d{1,9}))?$/.exec(lastEventId) ?? [];
  if (seq !== undefined && Number(seq) <= last) return { seq: Number(seq), frames: Number(frames) };
  const message = `Last-Event-ID must be the id of one of this run's events, or -1 for all of them.`;
  throw new TidemarkError("InvalidRequest", "invalid", message);
}

function format({ event, data }: Frame, cursor?: Cursor): string {
  return `event: ${event}\ndata: ${JSON.stringify(data ?? null)}\n${cursor ? `id: ${formatCursor(cursor)}\n` : ""}\n`;
}

/** A run's server-sent events after `cursor`, until it ends. */
export async function* runStream(
  runs: Runs,
  run: Run,
  modes: StreamModes,
  cursor: Cursor,
  signal: AbortSignal,
): AsyncGenerator<string> {
  const { run_id } = run;
  for await (const entry of runs.follow(run, modes.needsHistory ? 0 : cursor.seq, modes.channels, signal)) {
    if (entry.type === "deleted") {
      yield format(endFrame(run_id, "interrupted"));
    } else if (entry.type === "gap") {
      const { through } = entry;
      if (through > cursor.seq) yield format({ event: "gap", data: { run_id, through } }, { seq: through, frames: 0 });
    } else {
      const { seq } = entry.event;
      const frames = modes.frames(entry.event);
      if (seq <= cursor.seq) continue;
      const text = frames
        .map((frame, index) =>
          format(frame, index + 1 < frames.length ? { seq: seq - 1, frames: index + 1 } : { seq, frames: 0 }),
        )
        .slice(seq === cursor.seq + 1 ? cursor.frames : 0)
        .join("");
      if (text) yield text;
    }
  }
}
