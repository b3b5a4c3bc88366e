import type { RunError } from "../../client/wire/fields.js";
import type { Log } from "../../platform/lifecycle/log.js";
import type { Call } from "../context.js";
import { toFailure } from "../errors.js";
import { wasCut, whenClosed } from "../server/connection.js";
import { Spool } from "./spool.js";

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
  const spool = new Spool(c.var.spoolRoom);
  whenClosed(c, () => {
    gone.abort();
    spool.close();
    source.return(undefined).catch(() => {});
    // Neither a token that has run out nor a reader that is dropped cancels its run.
    if (!outgoing.writableEnded && !wasCut(c)) onDisconnect();
  });

  let next: Promise<IteratorResult<string>> | undefined;
  let ended = false;
  async function makeMore(): Promise<void> {
    let timer: NodeJS.Timeout | undefined;
    const quiet = new Promise<typeof QUIET>((resolve) => {
      timer = setTimeout(resolve, HEARTBEAT_MS, QUIET);
    });
    next ??= source.next();
    try {
      const result = await Promise.race([next, quiet]);
      if (result === QUIET) return await spool.write(Buffer.from(heartbeat));
      next = undefined;
      if (result.done) ended = true;
      else await spool.write(Buffer.from(result.value));
    } catch (error) {
      if (!gone.signal.aborted) await spool.write(Buffer.from(onError(error) ?? heartbeat));
      ended = true;
    } finally {
      clearTimeout(timer);
    }
  }

  async function pull(controller: ReadableStreamDefaultController<Uint8Array>): Promise<void> {
    while (spool.size === 0 && !ended && !gone.signal.aborted) await makeMore();
    const slice = await spool.read();
    if (slice) controller.enqueue(slice);
    else if (!gone.signal.aborted) controller.close();
  }
  const start = (controller: ReadableStreamDefaultController<Uint8Array>): void =>
    controller.enqueue(Buffer.from(heartbeat));
  const body = new ReadableStream<Uint8Array>({ start, pull }, { highWaterMark: 0 });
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
