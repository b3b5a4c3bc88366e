// The commands that only read.

import { historyQuery, stateQuery, treeQuery } from "../../client/wire/protocol.js";
import { withLinks } from "../../engine/attachments/addresses.js";
import type { ThreadLog } from "../../engine/events/thread-log.js";
import type { Runs } from "../../engine/runs/runs.js";
import type { ThreadStates } from "../../engine/threads/states.js";
import { jsonLength } from "../../platform/db/json-length.js";
import { TidemarkError } from "../../platform/errors.js";
import { formatBytes } from "../../platform/format-bytes.js";
import { isJsonObject } from "../../platform/json.js";
import type { ScreenFor } from "../access/screen.js";
import { check, fitPage } from "../requests.js";
import type { Caller, Handler } from "./caller.js";
import { CommandError, type Outcome } from "./replies.js";
import { agentTree } from "./tree.js";

/** A reply is one message, which cannot be streamed. */
const MAX_LIST_BYTES = 16 * 1024 * 1024;

function replyTooLarge(fitting: number): TidemarkError {
  const message = `These checkpoints' metadata is over the limit of ${formatBytes(MAX_LIST_BYTES)} for a reply. Ask for ${fitting} at most, and for the rest with "before".`;
  return new TidemarkError("ReplyTooLarge", "too-large", message);
}

interface Parts {
  states: ThreadStates;
  screenFor: ScreenFor;
  runs: Runs;
  threadLog: ThreadLog;
}

export function stateCommands({ states, screenFor, runs, threadLog }: Parts): Record<string, Handler> {
  /** The cursor is taken first, so that the result holds at least everything up to it. */
  async function reading({ thread }: Caller, read: () => Promise<object>): Promise<Outcome> {
    const { last: before } = await threadLog.bounds(thread);
    return { result: await read(), before };
  }

  const getState: Handler = (caller, params) =>
    reading(caller, async () => {
      const { namespace: path, keys } = check(stateQuery, params, "params");
      const ns = path.join("|");
      const thread = await caller.getThread();
      const { values: stored, checkpoint } = await states.get(thread, { checkpoint_ns: ns });
      const values = withLinks(stored, caller.call.var.principal, thread.thread_id);
      const id = checkpoint?.checkpoint_id;
      if (ns && !id) throw new CommandError("no_such_namespace", `The thread has no state in ${ns.slice(0, 200)}.`);
      const chosen = keys && isJsonObject(values) && Object.entries(values).filter(([key]) => keys.includes(key));
      return { values: chosen ? Object.fromEntries(chosen) : values, checkpoint: id ? { id, ns } : undefined };
    });

  const listCheckpoints: Handler = (caller, params) =>
    reading(caller, async () => {
      const { namespace: path, ...query } = fitPage(caller.call, check(historyQuery, params, "params"), params);
      const thread = await caller.getThread();
      const screen = screenFor(caller.call.var.principal);
      const checkpoints: object[] = [];
      let bytes = 0;
      const history = screen.history(thread, { ...query, checkpoint_ns: path.join("|") });
      for await (const { checkpoint, created_at, metadata } of history) {
        bytes += jsonLength(metadata, MAX_LIST_BYTES);
        if (bytes > MAX_LIST_BYTES && checkpoints.length > 0) throw replyTooLarge(checkpoints.length);
        // A coding agent's checkpoints have no step numbers.
        checkpoints.push({ id: checkpoint?.checkpoint_id, timestamp: created_at, step: metadata.step ?? 0, metadata });
      }
      return { checkpoints };
    });

  const getTree: Handler = (caller, params) =>
    reading(caller, async () => {
      const { call, thread } = caller;
      const { run_id } = check(treeQuery, params, "params");
      const visible = await caller.getThread();
      const run = await (run_id === undefined
        ? caller.currentRun(visible)
        : runs.get(call.var.principal, thread.threadId, run_id));
      return { tree: await agentTree(threadLog, run) };
    });

  return { "state.get": getState, "state.listCheckpoints": listCheckpoints, "agent.getTree": getTree };
}
