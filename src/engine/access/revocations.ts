// Takes a user's access away: their runs stop with the work kept, and their crons and routines pause.

import type { Database, Transaction } from "../../platform/db/database.js";
import { escapeText } from "../../platform/db/lossless.js";
import { TidemarkError } from "../../platform/errors.js";
import { type Principal, userOf } from "../../platform/principal.js";
import type { AgentRules } from "../access/agent-rules.js";
import { audit } from "../access/audit.js";
import { covers, isRevoked } from "../access/revoked-users.js";
import { type Cron, selectCrons, updateCron } from "../crons/rows.js";
import type { Cancellation } from "../runs/cancellation.js";
import { findRun, isFinished, type Run, selectRuns, UNFINISHED } from "../runs/rows.js";
import type { RunTransitions } from "../runs/transitions.js";
import { type LockedThread, lockThread } from "../threads/lock.js";

const PAGE = 100;
const REVOKED = "revoked: its user's access was revoked";
export const KEY_REMOVED = "revoked: the key that started it was removed";

/** The change is made in the name of whoever saved the cron, so that it still runs as them. */
function setEnabled(tx: Transaction, cron: Cron, enabled: boolean): Promise<Cron> {
  return updateCron(tx, { owner: cron.owner, user: cron.saved_by }, cron, { enabled });
}

/** Returns the revision that each has been left at, by its id. */
async function pauseCrons(tx: Transaction, name: string): Promise<Record<string, number>> {
  const where = "enabled AND (owner = $1 OR position($2::bytea IN saved_by) > 0) ORDER BY cron_id FOR UPDATE";
  const paused: Record<string, number> = {};
  for (const cron of await selectCrons(tx, where, [name, Buffer.from(JSON.stringify(name))])) {
    if (!covers(name, userOf({ owner: cron.owner, user: cron.saved_by }))) continue;
    paused[cron.cron_id] = (await setEnabled(tx, cron, false)).revision;
  }
  return paused;
}

/** One that has been changed since it was paused stays as it is. */
async function resumeCrons(tx: Transaction, paused: Record<string, number>): Promise<number> {
  const crons = await selectCrons(tx, "cron_id = ANY($1::uuid[]) ORDER BY cron_id FOR UPDATE", [Object.keys(paused)]);
  const untouched = crons.filter(({ cron_id, revision }) => paused[cron_id] === revision);
  for (const cron of untouched) await setEnabled(tx, cron, true);
  return untouched.length;
}

export class Revocations {
  constructor(
    private readonly db: Database,
    private readonly transitions: RunTransitions,
    private readonly cancellation: Cancellation,
    private readonly rules: AgentRules,
    /** When this replica took up its configuration, by the database's clock. */
    private readonly startedAt: Date,
  ) {}

  /** Resolves once each of the user's runs has been told to stop. Revoking twice does no harm. */
  async revoke(by: Principal, name: string, reason?: string): Promise<{ stopped_runs: number; paused_crons: number }> {
    const operator = userOf(by);
    if (covers(name, operator)) {
      const message = `${name} is you, and you could not restore yourself. Ask another operator.`;
      throw new TidemarkError("CannotRevokeSelf", "conflict", message);
    }
    const paused_crons = await this.db.transaction(async (tx) => {
      const added = await tx.query(
        `INSERT INTO tidemark.revocations (identity, revoked_by, reason) VALUES ($1, $2, $3)
         ON CONFLICT DO NOTHING RETURNING identity`,
        [name, operator.identity, reason ? escapeText(reason) : null],
      );
      if (added.length === 0) return 0;
      const paused = await pauseCrons(tx, name);
      const sql = "UPDATE tidemark.revocations SET paused_crons = $2::text::jsonb WHERE identity = $1";
      await tx.query(sql, [name, JSON.stringify(paused)]);
      await audit(tx, by, "user.revoke", { user: name, reason });
      return Object.keys(paused).length;
    });
    return { stopped_runs: await this.#stopRuns(name), paused_crons };
  }

  /** The runs that were stopped stay so. */
  restore(by: Principal, name: string): Promise<{ resumed_crons: number }> {
    return this.db.transaction(async (tx) => {
      const sql = "DELETE FROM tidemark.revocations WHERE identity = $1 RETURNING paused_crons";
      const [lifted] = await tx.query<{ paused_crons: Record<string, number> }>(sql, [name]);
      if (!lifted) return { resumed_crons: 0 };
      await audit(tx, by, "user.restore", { user: name });
      return { resumed_crons: await resumeCrons(tx, lifted.paused_crons) };
    });
  }

  /** Stops the runs of a revocation whose replica died before it had. */
  async finishAbandoned(): Promise<void> {
    const abandoned = await this.db.query<{ identity: string }>(
      "SELECT identity FROM tidemark.revocations WHERE NOT runs_stopped AND revoked_at < now() - interval '3 seconds'",
    );
    for (const { identity } of abandoned) await this.#stopRuns(identity);
  }

  /** For a run that has just been claimed. If its user has lost their access, it ends the run and returns true. */
  async endIfBarred(claimed: Run): Promise<boolean> {
    const { user } = claimed.request;
    if (!user) return false;
    // A later run was admitted by a replica that has the key, whose configuration may be the newer one.
    const hasKey = claimed.created_at > this.startedAt || this.rules.recognises(user);
    if (hasKey && !(await isRevoked(this.db, user))) return false;
    await this.#whileUnfinished(claimed, hasKey ? REVOKED : KEY_REMOVED, async (tx, thread, run) => {
      if (run.attempt === claimed.attempt) await this.transitions.end(tx, thread, run, { status: "interrupted" });
    });
    return true;
  }

  /** A run that is admitted meanwhile may be missed here, and is then ended when it is claimed. */
  async #stopRuns(name: string): Promise<number> {
    const { db } = this;
    // Newest first, so that stopping a run does not start one that waits behind it.
    const sql = `SELECT run_id FROM tidemark.runs WHERE ${UNFINISHED} ORDER BY position DESC`;
    const ids = (await db.query<{ run_id: string }>(sql)).map(({ run_id }) => run_id);
    let stopped = 0;
    while (ids.length > 0) {
      const runs = await selectRuns(db, "run_id = ANY($1::uuid[]) ORDER BY position DESC", [ids.splice(0, PAGE)]);
      for (const found of runs.filter(({ request: { user } }) => user && covers(name, user))) {
        await this.#whileUnfinished(found, REVOKED, async (tx, thread, run) => {
          await this.cancellation.request(tx, thread, run, "interrupt");
          stopped++;
        });
      }
    }
    await db.query("UPDATE tidemark.revocations SET runs_stopped = true WHERE identity = $1", [name]);
    return stopped;
  }

  /** Notes why the run is being stopped, and calls `stop` with its thread locked. */
  #whileUnfinished(
    { thread_id, run_id }: Run,
    reason: string,
    stop: (tx: Transaction, thread: LockedThread, run: Run) => Promise<void>,
  ): Promise<void> {
    return this.db.transaction(async (tx) => {
      const thread = await lockThread(tx, thread_id);
      const run = await findRun(tx, run_id);
      if (!thread || !run || isFinished(run)) return;
      run.cancel_reason ??= reason;
      await tx.query("UPDATE tidemark.runs SET cancel_reason = $2 WHERE run_id = $1", [run_id, run.cancel_reason]);
      await stop(tx, thread, run);
    });
  }
}
