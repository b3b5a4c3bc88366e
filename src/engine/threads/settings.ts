import type { PruneStrategy } from "../../client/wire/threads.js";
import { DAY_MINUTES, minutes, pruneStrategy } from "../../client/wire/threads.js";
import { section } from "../../platform/config/suggestions.js";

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

export const threadTtl = section({
  default_ttl: minutes.optional(),
  strategy: pruneStrategy,
  sweep_interval_minutes: minutes.max(7 * DAY_MINUTES).default(1),
});

export const threads = section({ ttl: threadTtl.prefault({}) }).prefault({});
