// A long answer is made at the server's pace and sent at the client's, with a spool between the two.
import { MIB } from "../../platform/disk-room.js";
import { Latch } from "../../platform/lifecycle/latch.js";
import type { Log } from "../../platform/lifecycle/log.js";
import type { Call } from "../context.js";
import { toFailure } from "../errors.js";
import { afterwards, cut, whenOver } from "../server/connection.js";
import { SLICE_BYTES, Spool } from "./spool.js";

/** This much is made before the status is sent. A fault after that can only break the connection. */
const LOOK_AHEAD_BYTES = 8 * MIB;
/** The making waits once it is this far ahead of the client, until the client has caught up. */
const LEAD_BYTES = 16 * MIB;

export interface SpooledOptions {
  headers: Record<string, string>;
  /** The making holds something that others wait for, so it goes on to its end however far behind the client is. */
  holdsSlot?: boolean;
  /** Called once nothing more will be made. */
  made?(): void;
}

/** A spool that is closed with the call. */
function spoolFor(c: Call): Spool {
  const spool = new Spool(c.var.spoolRoom);
  afterwards(c, () => spool.close());
  return spool;
}

/** Answers with these bytes. A failure among the first of them is thrown, and a later one breaks the connection. */
export async function spooled(
  c: Call,
  log: Log,
  source: AsyncIterator<Uint8Array>,
  { headers, holdsSlot, made }: SpooledOptions,
): Promise<Response> {
  const [spool, over] = [spoolFor(c), whenOver(c)];
  const [written, emptied] = [new Latch(), new Latch()];
  let done = false;

  async function makeMore(): Promise<void> {
    over.throwIfAborted();
    const step = await source.next();
    if (step.done) done = true;
    else await spool.write(step.value);
    written.raise();
  }

  async function makeRest(): Promise<void> {
    while (!done) {
      if (spool.overflowing || (!holdsSlot && spool.size >= LEAD_BYTES)) {
        while (spool.size > 0) await emptied.wait(over);
      }
      await makeMore();
    }
  }

  function stopMaking(): void {
    Promise.resolve(source.return?.())
      .catch(() => {})
      .then(made);
  }

  function breakOff(error: unknown): void {
    if (over.aborted) return;
    log.warn({ path: c.req.path }, `An answer broke off: ${toFailure(error, log).body.message}`);
    cut(c.env.incoming.socket);
  }

  try {
    while (!done && spool.size < LOOK_AHEAD_BYTES) await makeMore();
  } catch (error) {
    stopMaking();
    throw error;
  }
  const length = (done as boolean) && { "content-length": String(spool.size) };
  makeRest().catch(breakOff).finally(stopMaking);
  if (length && spool.size <= SLICE_BYTES) return c.body(new Uint8Array(await spool.readAll()), 200, headers);

  async function pull(controller: ReadableStreamDefaultController<Uint8Array>): Promise<void> {
    while (spool.size === 0 && !done && !over.aborted) await written.wait(over);
    const slice = await spool.read();
    if (spool.size === 0) emptied.raise();
    if (slice) controller.enqueue(slice);
    else if (!over.aborted) controller.close();
  }
  const body = new ReadableStream<Uint8Array>(
    { pull: (controller) => pull(controller).catch(breakOff) },
    { highWaterMark: 0 },
  );
  return c.body(body, 200, { ...headers, ...length });
}

/** Answers with bytes that are all at hand, and keeps them in memory no longer than the spool does. */
export function spooledWhole(c: Call, log: Log, bytes: Uint8Array, headers: Record<string, string>): Promise<Response> {
  const unsent = [bytes];
  const next = async (): Promise<IteratorResult<Uint8Array>> => {
    const value = unsent.pop();
    return value ? { value } : { done: true, value };
  };
  return spooled(c, log, { next }, { headers });
}
