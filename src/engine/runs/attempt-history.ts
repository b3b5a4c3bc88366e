import type { Queryable } from "../../platform/db/database.js";
import type { Run } from "./rows.js";
import type { Runs } from "./runs.js";

interface AttemptRecord {
  attempt: number;
  started_at: Date;
  /** The last message of the state that it began with, if that state has messages and has been announced. */
  after_message_id: string | null;
}

/** When each attempt at a run began, and where in the conversation. It is read from the events that are kept. */
export class AttemptHistory {
  constructor(
    private readonly db: Queryable,
    private readonly runs: Runs,
  ) {}

  async of(run: Run, signal: AbortSignal): Promise<AttemptRecord[]> {
    const rows = await this.db.query<{ attempt: number; started_at: Date; seq: number | null }>(
      `SELECT attempt, min(created_at) AS started_at, min(seq) FILTER (WHERE channel = 'values') AS seq
       FROM tidemark.events WHERE thread_id = $1 AND run_id = $2 AND attempt > 0
         AND seq >= (SELECT first_seq FROM tidemark.runs WHERE run_id = $2) AND seq <= $3
       GROUP BY attempt ORDER BY attempt`,
      [run.thread_id, run.run_id, run.last_seq],
    );
    const records: AttemptRecord[] = [];
    for (const { seq, ...row } of rows) {
      records.push({ ...row, after_message_id: seq === null ? null : await this.#lastMessageAt(run, seq, signal) });
    }
    return records;
  }

  async #lastMessageAt(run: Run, seq: number, signal: AbortSignal): Promise<string | null> {
    for await (const entry of this.runs.follow(run, seq - 1, ["values"], signal)) {
      const values = entry.type === "event" ? (entry.event.data as { messages?: unknown } | null) : null;
      const id: unknown = Array.isArray(values?.messages) ? values.messages.at(-1)?.id : null;
      return typeof id === "string" ? id : null;
    }
    return null;
  }
}
