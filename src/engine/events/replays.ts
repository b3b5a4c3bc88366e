// The thread protocol's clients subscribe with no cursor and no name, both when they are new and when they reconnect.
// A new one takes the first run's end that it meets for its own, and one that reconnects must not miss an end. So the
// database notes which runs somebody is waiting for, and a replay starts from those.
import { type Database, only, type Transaction } from "../../platform/db/database.js";
import { messageOf } from "../../platform/errors.js";
import type { Log } from "../../platform/lifecycle/log.js";
import type { ThreadRef } from "./thread-log.js";
import type { ThreadWatcher } from "./watcher.js";

/** How long after its end a run is still replayed to whoever missed that. The SDK gives up reconnecting sooner. */
const RECONNECT_SECONDS = 120;
/** For this long after a command has queued a run, a new subscription is taken to be that caller's. */
const STARTER_SECONDS = 5;
/** How long the replay of a finished run waits, in case the subscriber is about to start the next. */
const HOLD_MS = 500;
const RECENT_RUNS = 20;

export interface Start {
  /** The last `seq` that is left out. */
  after: number;
  /** The position of the first run that is sent. */
  fromRun: number;
  /** The questions that were asked up to this `seq` are no longer pending, and are left out. */
  settledThrough?: number;
}

export interface Replay extends Start {
  /** Set when the run is over and nobody is waiting for it: where to start instead if another one follows at once. */
  unlessFollowed?: Start & { hasQuestion: boolean };
}

interface Candidate {
  thread_seq: number;
  hasQuestion: boolean;
  position: number;
  first_seq: number | null;
  /** The thread's state is no longer the one that the run left. */
  superseded: boolean;
  running: boolean;
  commanded: boolean;
  fresh: boolean;
  /** It has not ended, or a client has missed its end. */
  owed: boolean;
}

/**
 * The last to start comes first. Left out are runs that are due later, messages that wait for an answer, and runs that
 * were cancelled before they started.
 */
const CANDIDATES = `
  SELECT threads.last_seq AS thread_seq, threads.status = 'interrupted' AS "hasQuestion", recent.*
  FROM tidemark.threads, LATERAL (
    SELECT position, first_seq, checkpoint_id <> threads.head_id AS superseded,
      attempt > 0 AND ended_at IS NULL AS running, commanded IS TRUE AS commanded,
      commanded IS TRUE AND created_at > now() - interval '${STARTER_SECONDS} seconds' AS fresh,
      ended_at IS NULL OR (delivered IS FALSE AND ended_at > now() - interval '${RECONNECT_SECONDS} seconds') AS owed
    FROM tidemark.runs LEFT JOIN tidemark.awaited_runs USING (run_id)
    WHERE thread_id = $1 AND (
      attempt > 0
      OR (commanded AND created_at > now() - interval '${STARTER_SECONDS} seconds')
      OR position = (SELECT min(position) FROM tidemark.runs
                     WHERE thread_id = $1 AND status IN ('pending', 'running') AND not_before <= now()
                       AND threads.status <> 'interrupted'))
    ORDER BY position DESC LIMIT ${RECENT_RUNS}
  ) AS recent
  WHERE thread_id = $1 AND owner = $2 ORDER BY first_seq DESC NULLS FIRST, position DESC`;

/** The oldest run that is owed, or else the newest. Never one from before a command, whose caller may be this one. */
function choose(candidates: Candidate[]): Candidate | undefined {
  const running = candidates.findIndex((run) => run.running);
  let chosen: Candidate | undefined;
  for (const [index, run] of candidates.entries()) {
    if (index < running && !run.fresh) continue;
    if (!chosen || run.owed) chosen = run;
    if (run.commanded) break;
  }
  return chosen;
}

/** Decides where a subscription with no `since` starts. */
export class Replays {
  constructor(
    private readonly db: Database,
    private readonly watcher: ThreadWatcher,
    private readonly log: Log,
  ) {}

  async plan({ owner, threadId }: ThreadRef): Promise<Replay> {
    const candidates = await this.db.query<Candidate>(CANDIDATES, [threadId, owner]);
    const run = choose(candidates);
    if (!run) return { after: 0, fromRun: 0 };
    const start = { after: run.first_seq === null ? run.thread_seq : run.first_seq - 1, fromRun: run.position };
    if (run.owed) return start;
    const fromRun = Math.max(...candidates.map(({ position }) => position)) + 1;
    const unlessFollowed = { after: run.thread_seq, fromRun, hasQuestion: run.hasQuestion };
    return { ...start, unlessFollowed, settledThrough: run.superseded ? run.thread_seq : undefined };
  }

  /** Waits a moment if the plan calls for it, and says where to start. */
  async settle(thread: ThreadRef, { unlessFollowed, ...start }: Replay, signal: AbortSignal): Promise<Start> {
    if (!unlessFollowed) return start;
    const deadline = Date.now() + HOLD_MS;
    const watch = this.watcher.watch(thread.threadId);
    try {
      for (;;) {
        const runs = await this.db.query<Candidate>(CANDIDATES, [thread.threadId, thread.owner]);
        if (runs.some((run) => run.position >= unlessFollowed.fromRun)) return unlessFollowed;
        if (signal.aborted || Date.now() >= deadline) return start;
        await watch.changed(signal, deadline - Date.now());
      }
    } finally {
      watch.close();
    }
  }

  /** Stores a run for a command. `before` is the last `seq` that is none of its doing. */
  command<Run extends { run_id: string }>(
    store: (tx: Transaction) => Promise<Run>,
    awaited: boolean,
  ): Promise<[Run, before: number]> {
    return this.db.transaction(async (tx) => {
      const run = await store(tx);
      const rows = await tx.query<{ before: number }>(
        `WITH noted AS (
           INSERT INTO tidemark.awaited_runs (run_id, commanded) SELECT $1::uuid, true WHERE $2 ON CONFLICT DO NOTHING
         )
         SELECT coalesce(first_seq - 1, threads.last_seq) AS before
         FROM tidemark.runs JOIN tidemark.threads USING (thread_id) WHERE run_id = $1`,
        [run.run_id, awaited],
      );
      return [run, only(rows).before];
    });
  }

  /** Notes that a subscription is being sent a run that has not ended. */
  watching(runId: string): Promise<void> {
    return this.#note(
      `INSERT INTO tidemark.awaited_runs (run_id)
       SELECT run_id FROM tidemark.runs WHERE run_id = $1 AND ended_at IS NULL ON CONFLICT DO NOTHING`,
      runId,
    );
  }

  delivered(runId: string): Promise<void> {
    return this.#note("UPDATE tidemark.awaited_runs SET delivered = true WHERE run_id = $1 AND NOT delivered", runId);
  }

  /** A note that is lost only makes a later replay less exact, which is no reason to end a stream. */
  async #note(sql: string, runId: string): Promise<void> {
    await this.db.query(sql, [runId]).catch((error) => this.log.warn({ run_id: runId }, messageOf(error)));
  }
}
