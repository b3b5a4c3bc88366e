import { setTimeout as sleep } from "node:timers/promises";
import { createParser, type EventSourceMessage } from "eventsource-parser";
import type { RunId } from "../support/server.js";

export type Frame = EventSourceMessage;

/** A live server sends a heartbeat every five seconds. */
const SILENCE_MS = 7000;
const MODES = ["values", "messages-tuple", "tools", "custom"].map((mode) => `stream_mode=${mode}`).join("&");

/** Reads a run's stream to its end. Whenever a connection breaks or goes silent, it resumes at `nextUrl()`. */
export async function subscribe(
  nextUrl: () => string,
  { thread_id, run_id }: RunId,
  giveUp: AbortSignal = AbortSignal.timeout(110_000),
): Promise<Frame[]> {
  const frames: Frame[] = [];
  while (frames.at(-1)?.event !== "end") {
    giveUp.throwIfAborted();
    const connection = new AbortController();
    const silence = setTimeout(() => connection.abort(), SILENCE_MS);
    const parser = createParser({ onEvent: (frame) => frames.push(frame) });
    try {
      const response = await fetch(`${nextUrl()}/threads/${thread_id}/runs/${run_id}/stream?${MODES}`, {
        headers: { "last-event-id": frames.findLast((frame) => frame.id)?.id ?? "-1" },
        signal: connection.signal,
      });
      for await (const text of response.body?.pipeThrough(new TextDecoderStream()) ?? []) {
        if (giveUp.aborted) break;
        silence.refresh();
        parser.feed(text);
      }
    } catch {
      await sleep(100);
    } finally {
      clearTimeout(silence);
    }
  }
  return frames;
}

/** The attempts that a stream announced, in order. */
export function announcedAttempts(frames: Frame[]): number[] {
  return frames.filter((frame) => frame.event === "metadata").map((frame) => JSON.parse(frame.data).attempt);
}
