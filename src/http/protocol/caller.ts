import { contains } from "../../engine/access/filters.js";
import type { ThreadRef } from "../../engine/events/thread-log.js";
import type { Run } from "../../engine/runs/rows.js";
import { threadNotFound } from "../../engine/threads/lock.js";
import type { Thread } from "../../engine/threads/threads.js";
import { TidemarkError } from "../../platform/errors.js";
import type { JsonObject } from "../../platform/json.js";
import type { Call, Services } from "../context.js";
import { CommandError, type Outcome } from "./replies.js";

export interface Caller {
  /** The command's request, or the handshake of its WebSocket. */
  call: Call;
  services: Services;
  thread: ThreadRef;
}

export type Handler = (caller: Caller, params: JsonObject) => Promise<Outcome>;

export async function getThread({ call, services, thread: { threadId, filter } }: Caller): Promise<Thread> {
  const thread = await services.threads.get(call.var.principal, threadId);
  if (filter && !contains(thread.metadata, filter)) throw threadNotFound(threadId);
  return thread;
}

export function findThread(caller: Caller): Promise<Thread | undefined> {
  return getThread(caller).catch((error) => {
    if (error instanceof TidemarkError && error.kind === "not-found") return undefined;
    throw error;
  });
}

/** The run in progress, or the one whose question the thread waits at, or else the newest. */
export async function currentRun({ services: { runs } }: Caller, thread: Thread): Promise<Run> {
  const page = { limit: 1, offset: 0 };
  const [running] = thread.status === "busy" ? await runs.list(thread, { ...page, status: "running" }) : [];
  const [asked] = thread.status === "interrupted" ? await runs.list(thread, { ...page, status: "success" }) : [];
  const [newest] = running ? [running] : await runs.list(thread, page);
  const run = newest?.status === "pending" ? (asked ?? newest) : newest;
  if (!run) throw new CommandError("no_such_run", `Thread ${thread.thread_id} has had no run. Send run.start first.`);
  return run;
}
