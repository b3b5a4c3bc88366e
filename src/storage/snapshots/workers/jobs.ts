import type { MessagePort } from "node:worker_threads";
import { readFiles } from "../capture/read-job.js";
import { findChanged, listFolders } from "../disk/scan-jobs.js";
import { compareFiles, writeBlocks } from "../restore/write-jobs.js";
import { type ThrownError, toThrown } from "./protocol.js";

/** Pieces of work that keep no state, so that any thread can do them. */
const jobs = { findChanged, listFolders, readFiles, compareFiles, writeBlocks };

export type JobName = keyof typeof jobs;
export type JobInput<Name extends JobName> = Parameters<(typeof jobs)[Name]>[0];
export type JobOutput<Name extends JobName> = Awaited<ReturnType<(typeof jobs)[Name]>>;

export interface JobRequest {
  id: number;
  name: JobName;
  input: unknown;
}

export type JobReply = "ready" | { id: number; output?: unknown; error?: ThrownError };

export async function runJob(name: JobName, input: unknown): Promise<unknown> {
  return jobs[name](input as never);
}

/** The whole life of a helper thread. */
export function serveJobs(port: MessagePort): void {
  const reply = (message: JobReply) => port.postMessage(message);
  port.on("message", ({ id, name, input }: JobRequest) => {
    runJob(name, input).then(
      (output) => reply({ id, output }),
      (error: unknown) => reply({ id, error: toThrown(error) }),
    );
  });
  reply("ready");
}
