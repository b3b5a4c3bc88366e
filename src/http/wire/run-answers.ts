// The ways to answer with a run, which the routes with a thread and those without share.
import { z } from "zod";
import { flag } from "../../client/wire/fields.js";
import type { RunOptions } from "../../client/wire/runs.js";
import { CANCELLED } from "../../engine/runs/cancelled.js";
import type { Run } from "../../engine/runs/rows.js";
import { outcomeCheckpoint } from "../../engine/runs/runs.js";
import type { Call, Services } from "../context.js";
import { toFailure } from "../errors.js";
import { readQuery } from "../requests.js";
import { streamRun } from "../streams/run-stream.js";
import { liveResponse } from "../streams/streaming.js";
import { runToWire } from "./run-wire.js";

/** The routes that start a run. They differ only in how they answer. */
export const STARTING_PATHS = ["/", "/stream", "/wait"];
export const following = z.object({ cancel_on_disconnect: flag });

export class RunAnswers {
  /** `pathOf` gives the address that a client finds the run at. */
  constructor(
    private readonly services: Services,
    private readonly pathOf: (run: Run) => string,
  ) {}

  started(c: Call, run: Run, { on_disconnect }: RunOptions): Response | Promise<Response> {
    const manner = c.req.path.split("/").at(-1);
    if (manner === "stream") return this.#stream(c, run, on_disconnect === "cancel", false);
    if (manner === "wait") return this.#outcome(c, run, on_disconnect === "cancel");
    return c.json(runToWire(run, c.var.principal), 200, { "content-location": this.pathOf(run) });
  }

  join(c: Call, run: Run): Response {
    return this.#outcome(c, run, cancelsOnDisconnect(c));
  }

  joinStream(c: Call, run: Run): Promise<Response> {
    return this.#stream(c, run, cancelsOnDisconnect(c), true);
  }

  #stream(c: Call, run: Run, cancelOnDisconnect: boolean, joining: boolean): Promise<Response> {
    const onDisconnect = this.#onDisconnect(c, run, cancelOnDisconnect);
    return streamRun(c, this.services, run, { joining, cancelOnDisconnect, onDisconnect, path: this.pathOf(run) });
  }

  #outcome(c: Call, run: Run, cancel: boolean): Response {
    const { runs, states, log } = this.services;
    async function* chunks(signal: AbortSignal): AsyncGenerator<string> {
      const ended = await runs.ended(run, signal);
      if (ended?.status !== "success") {
        const error = ended?.status === "interrupted" ? CANCELLED : (ended?.error ?? (await runs.whyGone(run)));
        return yield JSON.stringify({ __error__: error });
      }
      const checkpointId = outcomeCheckpoint(ended);
      const { values, tasks } = checkpointId ? await states.at(run, checkpointId) : { values: {}, tasks: [] };
      const __interrupt__ = tasks.flatMap((task) => task.interrupts);
      // A pause before or after a node has no interrupt to show, and gives an empty list.
      yield JSON.stringify(tasks.length > 0 ? { ...(values as object), __interrupt__ } : (values ?? {}));
    }
    return liveResponse(c, {
      headers: { "content-type": "application/json", "content-location": this.pathOf(run) },
      heartbeat: "\n",
      chunks,
      onDisconnect: this.#onDisconnect(c, run, cancel),
      onError: (error) => JSON.stringify({ __error__: toFailure(error, log).body }),
    });
  }

  /** A connection that the server's own shutdown cuts is not the client leaving. */
  #onDisconnect({ var: { principal } }: Call, run: Run, cancel: boolean): () => void {
    const { cancellation, stopping, log } = this.services;
    return () => {
      if (!cancel || stopping.aborted) return;
      cancellation.cancel(principal, run.thread_id, run.run_id, "interrupt").catch((error) => toFailure(error, log));
    };
  }
}

function cancelsOnDisconnect(c: Call): boolean {
  return readQuery(c, following).cancel_on_disconnect;
}
