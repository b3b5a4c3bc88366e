import { TidemarkError } from "../../platform/errors.js";
import type { Log } from "../../platform/lifecycle/log.js";
import type { Call } from "../context.js";
import { toFailure } from "../errors.js";

/** This much is read and verified before the status is sent. A fault after that can only break the connection. */
const LOOK_AHEAD_BYTES = 8 * 1024 * 1024;

/** Aborts when the response is over, however it ends. */
export function whenOver({ env: { outgoing } }: Call): AbortSignal {
  const over = new AbortController();
  if (outgoing.destroyed) over.abort();
  outgoing.once("close", () => over.abort(new TidemarkError("ClientGone", "malformed", "The client has gone.")));
  return over.signal;
}

export function afterwards(c: Call, cleanUp: () => void): void {
  const over = whenOver(c);
  if (over.aborted) cleanUp();
  else over.addEventListener("abort", cleanUp);
}

/** The headers of a file that a browser saves, and never shows. */
export function savedAs(name: string, type: string): Record<string, string> {
  const encoded = encodeURIComponent(name.replace(/\p{Surrogate}/gu, "_")).replace(/['()*]/g, "_");
  return {
    "content-type": type,
    "content-disposition": `attachment; filename*=UTF-8''${encoded}`,
    "x-content-type-options": "nosniff",
  };
}

/** Answers with a file to be saved as `name`. */
export async function download(
  c: Call,
  log: Log,
  bytes: AsyncIterable<Uint8Array>,
  name: string,
  type: string,
): Promise<Response> {
  const headers = savedAs(name, type);
  const source = bytes[Symbol.asyncIterator]();
  const { outgoing } = c.env;
  afterwards(c, () => void source.return?.().catch(() => {}));
  const ahead: Uint8Array[] = [];
  for (let size = 0; size < LOOK_AHEAD_BYTES; ) {
    const { done, value } = await source.next();
    if (done) return new Response(Buffer.concat(ahead), { headers });
    ahead.push(value);
    size += value.length;
  }
  const body = new ReadableStream<Uint8Array>({
    start: (controller) => controller.enqueue(Buffer.concat(ahead.splice(0))),
    pull: async (controller) => {
      try {
        const { done, value } = await source.next();
        if (done) controller.close();
        else controller.enqueue(value);
      } catch (error) {
        if (!outgoing.destroyed)
          log.warn({ path: c.req.path }, `A download broke off: ${toFailure(error, log).body.message}`);
        outgoing.destroy();
      }
    },
  });
  return new Response(body, { headers });
}
