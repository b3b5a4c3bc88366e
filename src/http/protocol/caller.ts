import { contains } from "../../engine/access/filters.js";
import type { ThreadRef } from "../../engine/events/thread-log.js";
import type { Run } from "../../engine/runs/rows.js";
import type { Runs } from "../../engine/runs/runs.js";
import { threadNotFound } from "../../engine/threads/lock.js";
import type { Thread, Threads } from "../../engine/threads/threads.js";
import type { JsonObject } from "../../platform/json.js";
import type { Call } from "../context.js";
import { CommandError, type Outcome } from "./replies.js";

export type Handler = (caller: Caller, params: JsonObject) => Promise<Outcome>;

/** Whoever sends commands to one thread, which need not exist yet. */
export class Caller {
  readonly thread: ThreadRef;

  /** `call` is the command's request, or the handshake of its WebSocket. */
  constructor(
    readonly call: Call,
    threadId: string,
    private readonly threads: Threads,
    private readonly runs: Runs,
  ) {
    const { owner, filter } = call.var.principal;
    this.thread = { owner, threadId: threadId.toLowerCase(), filter };
  }

  async getThread(): Promise<Thread> {
    const { threadId, filter } = this.thread;
    const thread = await this.threads.get(this.call.var.principal, threadId);
    if (filter && !contains(thread.metadata, filter)) throw threadNotFound(threadId);
    return thread;
  }

  /** The run in progress, or the one whose question the thread waits at, or else the newest. */
  async currentRun(thread: Thread): Promise<Run> {
    const { runs } = this;
    const running = thread.status === "busy" ? await runs.newest(thread, "running") : undefined;
    const asked = thread.status === "interrupted" ? await runs.newest(thread, "success") : undefined;
    const newest = running ?? (await runs.newest(thread));
    const run = newest?.status === "pending" ? (asked ?? newest) : newest;
    if (!run) throw new CommandError("no_such_run", `Thread ${thread.thread_id} has had no run. Send run.start first.`);
    return run;
  }
}
