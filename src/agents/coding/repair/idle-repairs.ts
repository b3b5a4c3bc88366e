import { LRUCache } from "lru-cache";
import type { Queryable } from "../../../platform/db/database.js";
import { CheckpointDamaged, messageOf } from "../../../platform/errors.js";
import type { Log } from "../../../platform/lifecycle/log.js";
import { Loop } from "../../../platform/lifecycle/loop.js";
import type { WorkingCopies } from "../../../sandbox/working-copies.js";
import { DAMAGED } from "../../../storage/checkpoints/packs.js";
import { type RecaptureParts, repairFromCheckpoint, repairFromCopy } from "./recapture.js";

const LOOK_MS = 2000;
const RETRY_MS = 60_000;
/** Trying costs a restore, and what no checkpoint has in common with the latest is unlikely to turn up. */
const GIVE_UP_MS = 86_400_000;
const MAX_CHECKPOINTS = 20;

interface Damage {
  threadId: string;
  agent: string;
  /** Newest first. `key` changes when more damage is found in one. */
  checkpoints: { id: string; key: string }[];
}

const DAMAGE = `
  WITH damaged AS (
    SELECT thread_id, checkpoint_id, position, sum(pack_id) AS packs
    FROM tidemark.checkpoint_packs JOIN tidemark.checkpoints USING (checkpoint_id)
    WHERE pack_id IN (SELECT pack_id FROM tidemark.packs WHERE ${DAMAGED}) AND thread_id = ANY($1::uuid[]) GROUP BY 1, 2, 3
  ) SELECT thread_id AS "threadId",
      json_agg(json_build_object('id', checkpoint_id, 'key', checkpoint_id || '/' || packs) ORDER BY position DESC) AS checkpoints,
      (SELECT graph_id FROM tidemark.checkpoints latest JOIN tidemark.runs USING (run_id)
       WHERE latest.thread_id = damaged.thread_id ORDER BY latest.position DESC LIMIT 1) AS agent
    FROM damaged WHERE thread_id IN (SELECT thread_id FROM tidemark.threads WHERE active_run IS NULL) GROUP BY 1`;

interface IdleRepairParts {
  db: Queryable;
  copies: WorkingCopies;
  partsOf(agent: string): RecaptureParts | undefined;
  log: Log;
}

/** Repairs the threads whose idle working copies this replica has, since those may be evicted before the next turn. */
export function idleRepairs({ db, copies, partsOf, log }: IdleRepairParts): Loop {
  const tried = new LRUCache<string, true>({ max: 100_000, ttl: RETRY_MS });

  const repair = async ({ threadId, agent, checkpoints }: Damage, signal: AbortSignal): Promise<void> => {
    const parts = partsOf(agent);
    const untried = checkpoints.filter(({ key }) => !tried.has(key)).slice(0, MAX_CHECKPOINTS);
    if (!parts || untried.length === 0) return;
    for (const { key } of untried) tried.set(key, true);
    const soundId = await repairFromCopy(parts, { threadId, signal });
    if (!soundId) return;
    for (const { id, key } of untried.filter(({ id }) => id !== soundId)) {
      await repairFromCheckpoint(parts, { threadId, signal }, { damagedId: id, soundId }).catch((error) => {
        if (!(error instanceof CheckpointDamaged)) throw error;
        tried.set(key, true, { ttl: GIVE_UP_MS });
        log.warn({ thread_id: threadId, checkpoint_id: id }, `Cannot repair an earlier checkpoint: ${error.message}`);
      });
    }
  };

  return new Loop("repair from working copies", LOOK_MS, log, async (signal) => {
    const threadIds = copies.idleThreads();
    if (threadIds.length === 0) return;
    for (const damage of await db.query<Damage>(DAMAGE, [threadIds])) {
      await repair(damage, signal).catch((error) => {
        if (!signal.aborted)
          log.warn({ thread_id: damage.threadId }, `Cannot repair a checkpoint: ${messageOf(error)}`);
      });
      if (signal.aborted) return;
    }
  });
}
