import type { Log } from "../../platform/lifecycle/log.js";
import type { Call } from "../context.js";
import { toFailure } from "../errors.js";
import { liveResponse } from "./streaming.js";

/** For work that can take long. It answers as `runs/wait` does: 200 at once, newlines, and then the result or `__error__`. */
export function slowJson(c: Call, log: Log, work: () => Promise<unknown>): Response {
  return liveResponse(c, {
    headers: { "content-type": "application/json" },
    heartbeat: "\n",
    async *chunks() {
      yield JSON.stringify(await work());
    },
    onDisconnect: () => {},
    onError: (error) => JSON.stringify({ __error__: toFailure(error, log).body }),
  });
}
