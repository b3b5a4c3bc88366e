// Shares jobs between the engine's own thread and helper threads, which start only once jobs queue up.
import { availableParallelism } from "node:os";
import { Worker } from "node:worker_threads";
import { workerFile } from "../runtime-files.js";
import { type JobInput, type JobName, type JobOutput, type JobReply, type JobRequest, runJob } from "./jobs.js";
import { fromThrown } from "./protocol.js";

const MAX_HELPERS = Math.min(availableParallelism(), 4) - 1;
/** A helper holds several jobs, so that it has work while the engine's thread is busy with one of its own. */
const JOBS_PER_HELPER = 3;
/** Of one operation. Small ones that run side by side, as a sandbox's three folders do, end before a helper is ready. */
const BACKLOG_FOR_HELPERS = 3;

interface Job {
  name: JobName;
  /** Called when the job starts. It throws if the job is no longer wanted. */
  input(): unknown;
  resolve(output: unknown): void;
  reject(error: unknown): void;
}

interface Helper {
  worker: Worker;
  jobs: Map<number, Job>;
}

const queue: Job[] = [];
const helpers = new Set<Helper>();
let helpersStarted = false;
let lastId = 0;
let working = false;

function startHelper(): void {
  const helper: Helper = { worker: new Worker(workerFile(), { workerData: "helper", execArgv: [] }), jobs: new Map() };
  helper.worker.on("message", (reply: JobReply) => {
    if (reply === "ready") {
      helpers.add(helper);
    } else {
      const job = helper.jobs.get(reply.id);
      helper.jobs.delete(reply.id);
      if (reply.error) job?.reject(fromThrown(reply.error));
      else job?.resolve(reply.output);
    }
    dispatch();
  });
  // The engine's thread can do every job itself, so only the jobs that a lost helper held must fail.
  helper.worker.on("error", (error) => {
    helpers.delete(helper);
    for (const job of helper.jobs.values()) job.reject(error);
  });
}

/** Starts the helpers now, for a caller that knows that much work is coming. */
export function startHelpers(): void {
  if (helpersStarted) return;
  helpersStarted = true;
  try {
    for (let i = 0; i < MAX_HELPERS; i++) startHelper();
  } catch {
    // A limit on threads only makes the work slower.
  }
}

function dispatch(): void {
  for (let depth = 0; depth < JOBS_PER_HELPER; depth++) {
    for (const { worker, jobs } of helpers) {
      // The last jobs are shared out evenly, and a lone one is not worth the trip.
      if (jobs.size > depth || queue.length <= depth + 1) continue;
      const job = queue.shift() as Job;
      try {
        worker.postMessage({ id: ++lastId, name: job.name, input: job.input() } satisfies JobRequest);
        jobs.set(lastId, job);
      } catch (error) {
        job.reject(error);
      }
    }
  }
  if (working || queue.length === 0) return;
  working = true;
  setImmediate(workHere);
}

async function workHere(): Promise<void> {
  const job = queue.shift();
  try {
    job?.resolve(await runJob(job.name, job.input()));
  } catch (error) {
    job?.reject(error);
  }
  working = false;
  dispatch();
}

/** The jobs of one operation. */
export class Shift {
  readonly #signal: AbortSignal | undefined;
  readonly #unfinished = new Set<Promise<unknown>>();
  #ended = false;

  constructor(signal?: AbortSignal) {
    this.#signal = signal;
  }

  /** The input is made only when a thread is free for it. The result need not be awaited after a failure. */
  run<Name extends JobName>(name: Name, makeInput: () => JobInput<Name>): Promise<JobOutput<Name>> {
    const input = () => {
      this.#signal?.throwIfAborted();
      if (this.#ended) throw new Error("The operation has ended.");
      return makeInput();
    };
    const result = new Promise<unknown>((resolve, reject) => queue.push({ name, input, resolve, reject }));
    const forget = () => this.#unfinished.delete(result);
    this.#unfinished.add(result);
    result.then(forget, forget);
    if (this.#unfinished.size >= BACKLOG_FOR_HELPERS) startHelpers();
    dispatch();
    return result as Promise<JobOutput<Name>>;
  }

  /** Drops the jobs that have not started, and waits until no thread touches the folder any more. */
  async end(): Promise<void> {
    this.#ended = true;
    await Promise.allSettled(this.#unfinished);
  }
}
