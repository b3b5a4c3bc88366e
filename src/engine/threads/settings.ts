import { choice, section } from "../../platform/config/suggestions.js";
import { minutes as anyMinutes } from "../../platform/config/values.js";

export const PRUNE_STRATEGIES = ["delete", "keep_latest"] as const;
/** `keep_latest` leaves the thread with its current state, and removes its history. */
export type PruneStrategy = (typeof PRUNE_STRATEGIES)[number];

export interface ThreadsConfig {
  /** As `checkpointer.ttl` in langgraph.json. */
  ttl?: {
    /** How many minutes a new thread lives after its last change. The default is for ever. */
    default_ttl?: number;
    /** The default is `delete`. */
    strategy?: PruneStrategy;
    /** The default is 1. */
    sweep_interval_minutes?: number;
  };
}

const DAY_MINUTES = 24 * 60;

export const minutes = anyMinutes.max(36_500 * DAY_MINUTES);
export const pruneStrategy = choice(PRUNE_STRATEGIES).default("delete");

export const threadTtl = section({
  default_ttl: minutes.optional(),
  strategy: pruneStrategy,
  sweep_interval_minutes: minutes.max(7 * DAY_MINUTES).default(1),
});

export const threads = section({ ttl: threadTtl.prefault({}) }).prefault({});
