import type { RunError } from "../../client/wire/fields.js";
import type { Log } from "../../platform/lifecycle/log.js";
import { wasCut } from "../access/keep-while.js";
import type { Call } from "../context.js";
import { toFailure } from "../errors.js";

/** The SDK gives a stream up after three missed beats. */
const HEARTBEAT_MS = 5000;
const QUIET = Symbol("quiet");

interface LiveBody {
  headers: Record<string, string>;
  /** Sent at once, and again whenever nothing else has been for a while. */
  heartbeat: string;
  /** The signal aborts when the client has gone. */
  chunks(signal: AbortSignal): AsyncGenerator<string>;
  onDisconnect(): void;
  /** Returns the last thing to send. Without one the body just ends, and the client resumes it. */
  onError(error: unknown): string | undefined;
}

/** A response that stays open. The next chunk is made only when the client has taken the last. */
export function liveResponse(c: Call, { headers, heartbeat, chunks, onDisconnect, onError }: LiveBody): Response {
  const gone = new AbortController();
  const source = chunks(gone.signal);
  const { outgoing } = c.env;
  const closed = (): void => {
    gone.abort();
    source.return(undefined).catch(() => {});
    // A token that has run out must not cancel its run.
    if (!outgoing.writableEnded && !wasCut(c)) onDisconnect();
  };
  if (outgoing.destroyed) closed();
  else outgoing.once("close", closed);

  let next: Promise<IteratorResult<string>> | undefined;
  const body = new ReadableStream<Uint8Array>({
    start: (controller) => controller.enqueue(Buffer.from(heartbeat)),
    pull: async (controller) => {
      let timer: NodeJS.Timeout | undefined;
      const quiet = new Promise<typeof QUIET>((resolve) => {
        timer = setTimeout(resolve, HEARTBEAT_MS, QUIET);
      });
      next ??= source.next();
      try {
        const result = await Promise.race([next, quiet]);
        if (result === QUIET) return controller.enqueue(Buffer.from(heartbeat));
        next = undefined;
        if (result.done) controller.close();
        else controller.enqueue(Buffer.from(result.value));
      } catch (error) {
        if (gone.signal.aborted) return;
        controller.enqueue(Buffer.from(onError(error) ?? heartbeat));
        controller.close();
      } finally {
        clearTimeout(timer);
      }
    },
  });
  const streaming = { "cache-control": "no-store", "x-accel-buffering": "no", "transfer-encoding": "chunked" };
  return new Response(body, { headers: { ...headers, ...streaming } });
}

interface EventStream extends Pick<LiveBody, "chunks">, Partial<Pick<LiveBody, "headers" | "onDisconnect">> {
  /** The last thing to send after a failure. The default is an `error` event. */
  describe?(failure: RunError): string;
}

/** Server-sent events. While the database is out of reach the stream only ends, so that the client resumes it. */
export function eventStream(c: Call, log: Log, { headers, chunks, onDisconnect, describe }: EventStream): Response {
  return liveResponse(c, {
    headers: { "content-type": "text/event-stream", ...headers },
    heartbeat: ": heartbeat\n\n",
    chunks,
    onDisconnect: onDisconnect ?? (() => {}),
    onError: (error) => {
      const { body } = toFailure(error, log);
      if (body.error === "DatabaseUnavailable") return undefined;
      return describe?.(body) ?? `event: error\ndata: ${JSON.stringify(body)}\n\n`;
    },
  });
}
