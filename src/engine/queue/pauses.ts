import type * as wire from "../../client/wire/access.js";
import type { WithDates } from "../../client/wire/fields.js";
import { type Database, prepared, type Queryable } from "../../platform/db/database.js";
import { escapeText, unescapeText } from "../../platform/db/lossless.js";
import { TidemarkError } from "../../platform/errors.js";
import { type Principal, userOf } from "../../platform/principal.js";
import { audit } from "../access/audit.js";
import type { Agent } from "../runs/agent.js";
import { UNFINISHED } from "../runs/rows.js";
import type { RunTransitions } from "../runs/transitions.js";
import { lockThread } from "../threads/lock.js";

/** Resuming queues the held runs at once. They also come round by themselves, in case that is cut short. */
const HOLD_SECONDS = 300;
const WHOLE_QUEUE = "";

/** The lock makes a resumption wait for this transaction, and so find the run that it holds back. */
const HOLD = prepared(`SELECT now() + interval '${HOLD_SECONDS} seconds' AS until FROM tidemark.pauses
  WHERE agent IN ('', $1) LIMIT 1 FOR KEY SHARE`);

/** When to look again at a run of this agent, if it must not start now. */
export async function heldUntil(tx: Queryable, agent: string): Promise<Date | undefined> {
  return (await tx.query<{ until: Date }>(HOLD, [agent]))[0]?.until;
}

export type Pause = WithDates<wire.Pause>;

/** A pause keeps runs from starting, on every replica. They are still accepted, and those in progress go on. */
export class Pauses {
  constructor(
    private readonly db: Database,
    private readonly agents: ReadonlyMap<string, Agent>,
    private readonly transitions: RunTransitions,
  ) {}

  async list(): Promise<Pause[]> {
    const rows = await this.db.query<Pause>(
      "SELECT nullif(agent, '') AS agent, paused_by, paused_at, reason FROM tidemark.pauses ORDER BY 1 NULLS FIRST",
    );
    return rows.map((row) => ({ ...row, reason: row.reason && unescapeText(row.reason) }));
  }

  async pause(principal: Principal, agent = WHOLE_QUEUE, reason?: string): Promise<void> {
    this.#requireKnown(agent);
    await this.db.transaction(async (tx) => {
      await tx.query(
        `INSERT INTO tidemark.pauses (agent, paused_by, reason) VALUES ($1, $2, $3)
         ON CONFLICT (agent) DO UPDATE SET (paused_by, reason) = ($2, $3)`,
        [agent, userOf(principal).identity, reason ? escapeText(reason) : null],
      );
      await audit(tx, principal, agent ? "agent.pause" : "queue.pause", { agent: agent || undefined, reason });
    });
  }

  async resume(principal: Principal, agent = WHOLE_QUEUE): Promise<void> {
    const { db } = this;
    await db.transaction(async (tx) => {
      const lifted = await tx.query("DELETE FROM tidemark.pauses WHERE agent = $1 RETURNING agent", [
        escapeText(agent),
      ]);
      if (lifted.length === 0) return this.#requireKnown(agent);
      await audit(tx, principal, agent ? "agent.resume" : "queue.resume", { agent: agent || undefined });
    });
    const held = await db.query<{ thread_id: string }>(
      `SELECT thread_id FROM tidemark.runs WHERE ${UNFINISHED} AND $1 IN ('', graph_id)
       GROUP BY thread_id ORDER BY min(created_at)`,
      [agent],
    );
    for (const { thread_id } of held) {
      await db.transaction(async (tx) => {
        const thread = await lockThread(tx, thread_id);
        if (thread?.jobId && !thread.activeRun) await this.transitions.schedule(tx, thread);
      });
    }
  }

  #requireKnown(agent: string): void {
    const { agents } = this;
    if (agent === WHOLE_QUEUE || agents.has(agent)) return;
    const known = [...agents.keys()].join(", ");
    const message = `There is no agent ${JSON.stringify(agent.slice(0, 100))}. This server has: ${known}.`;
    throw new TidemarkError("AgentNotFound", "not-found", message);
  }
}
