import { only } from "../db/database.js";
import { fromSearchable } from "../db/lossless.js";
import { encodeEvent } from "../events/append.js";
import type { RunLifecycle } from "../events/event.js";
import type { JsonObject } from "../json.js";
import { setHead } from "../threads/head.js";
import { lockThread } from "../threads/lock.js";
import type { Ledger } from "./ledger.js";
import type { Job } from "./queue.js";
import { RUN_COLUMNS, type Run, type RunRow, selectRuns, toRun, UNFINISHED } from "./rows.js";

export interface Claimant {
  replicaId: string;
  maxAttempts: number;
}

export interface ClaimedRun extends Run {
  inherited: JsonObject;
}

/** Starts an attempt at the thread's oldest unfinished run, and fences off any earlier one. */
export function claim(ledger: Ledger, job: Job, { replicaId, maxAttempts }: Claimant): Promise<ClaimedRun | undefined> {
  return ledger.db.transaction(async (tx) => {
    const thread = await lockThread(tx, job.threadId);
    if (thread?.jobId !== job.id) return void (await ledger.queue.remove(tx, job.id));
    // This worker may have stalled since it fetched the job, and the job gone to another.
    if (!(await ledger.queue.renew([job], tx)).has(job.id)) return undefined;
    if (thread.activeRun) await ledger.countLoss(tx, thread.activeRun, "Its worker stopped answering.");

    const [run] = await selectRuns(tx, `thread_id = $1 AND ${UNFINISHED} ORDER BY position LIMIT 1`, [job.threadId]);
    if (!run) return void (await ledger.schedule(tx, thread));
    if (run.cancel_action) return void (await ledger.end(tx, thread, run, { status: "interrupted" }));
    if (run.lost_attempts >= maxAttempts) {
      const message =
        `The run was cut off ${run.lost_attempts} times, which is the limit (worker.maxAttempts). ` +
        `It may be what kills its worker. The last time: ${run.error?.message}`;
      return void (await ledger.end(tx, thread, run, {
        status: "error",
        error: { error: "TooManyAttempts", message },
      }));
    }

    // A rewind holds from here on, even if the run then stores no step.
    if (run.attempt === 0 && run.start_from && run.start_from !== thread.headId) {
      await setHead(tx, job.threadId, run.start_from);
    }
    const attempt = run.attempt + 1;
    const rows = await tx.query<RunRow & { inherited: JsonObject }>(
      `WITH fence AS (
         UPDATE tidemark.threads SET active_run = $2, active_attempt = $3, active_write = 0, active_replica = $4
         WHERE thread_id = $1 RETURNING metadata
       )
       UPDATE tidemark.runs SET status = 'running', attempt = $3, updated_at = now(),
         started_at = coalesce(started_at, now()),
         previous_head_id = CASE WHEN attempt = 0 THEN $5 ELSE previous_head_id END
       WHERE run_id = $2 RETURNING ${RUN_COLUMNS},
         coalesce((SELECT metadata FROM tidemark.assistants WHERE assistant_id = runs.assistant_id), '{}')
           || (SELECT metadata FROM fence) AS inherited`,
      [job.threadId, run.run_id, attempt, replicaId, thread.headId],
    );
    const announcement = encodeEvent({ channel: "lifecycle", data: { event: "running" } satisfies RunLifecycle });
    await ledger.append(tx, { threadId: job.threadId, runId: run.run_id, attempt }, [announcement]);
    return { ...toRun(only(rows)), inherited: fromSearchable(only(rows).inherited) };
  });
}
