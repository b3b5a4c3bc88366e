import type { CommandResult } from "../../../client/wire/workspaces.js";
import { findRun } from "../../../engine/runs/rows.js";
import type { OpenWorkspace } from "../../../engine/workspaces/workspaces.js";
import type { Queryable } from "../../../platform/db/database.js";
import { TidemarkError } from "../../../platform/errors.js";
import { PATHS } from "../../../sandbox/guest/protocol.js";
import type { Throwaways } from "../../../sandbox/throwaways.js";
import { CHECKOUT_PATH } from "./pinned-repository.js";

const TIMEOUT_MINUTES = 60;
const MAX_OUTPUT_BYTES = 1024 * 1024;

/** Runs commands on a checkpoint's files, in a sandbox like its agent's. Nothing that they change is kept. */
export class CheckCommands {
  constructor(
    private readonly db: Queryable,
    private readonly throwaways: Throwaways,
  ) {}

  async run(workspace: OpenWorkspace, command: string, stop: AbortSignal): Promise<CommandResult> {
    const { run_id, repository } = workspace.info;
    const run = await findRun(this.db, run_id);
    if (!run)
      throw new TidemarkError("RunNotFound", "not-found", `Run ${run_id}, whose agent's sandbox is needed, is gone.`);
    const cwd = repository ? CHECKOUT_PATH : PATHS.workspace;
    const overdue = new AbortController();
    const timedOut = new TidemarkError("CommandTimeout", "failed", `The command took over ${TIMEOUT_MINUTES} minutes.`);
    const signal = AbortSignal.any([stop, overdue.signal]);
    const timer = setTimeout(() => overdue.abort(timedOut), TIMEOUT_MINUTES * 60_000);
    try {
      const { sandbox, env, close } = await this.throwaways.open(run.graph_id, workspace, { signal, cwd });
      try {
        const args = ["-c", 'exec sh -c "$1" 2>&1', "sh", command];
        const { stdio, exit } = sandbox.spawn({ command: "sh", args, cwd, env, batch: true });
        const printed = await readEnd(stdio.end().iterator({ destroyOnReturn: false }));
        const ended = await exit;
        return { exit_code: ended.code, signal: ended.signal, ...printed };
      } finally {
        await close();
      }
    } finally {
      clearTimeout(timer);
    }
  }
}

async function readEnd(stream: AsyncIterable<Buffer>): Promise<Pick<CommandResult, "output" | "truncated">> {
  const chunks: Buffer[] = [];
  let [held, total] = [0, 0];
  for await (const chunk of stream) {
    chunks.push(chunk);
    held += chunk.length;
    total += chunk.length;
    if (held < 2 * MAX_OUTPUT_BYTES) continue;
    chunks.push(Buffer.concat(chunks.splice(0)).subarray(-MAX_OUTPUT_BYTES));
    held = MAX_OUTPUT_BYTES;
  }
  return { output: Buffer.concat(chunks).subarray(-MAX_OUTPUT_BYTES).toString(), truncated: total > MAX_OUTPUT_BYTES };
}
