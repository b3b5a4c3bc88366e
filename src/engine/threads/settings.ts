import type { z } from "zod";
import { DAY_MINUTES, minutes, pruneStrategy } from "../../client/wire/threads.js";
import { section } from "../../platform/config/suggestions.js";
import { type Written, writtenAs } from "../../platform/config/written.js";

export const threadTtl = section({
  /** How many minutes a new thread lives after its last change. The default is for ever. */
  default_ttl: minutes.optional(),
  /** The default is `delete`. */
  strategy: pruneStrategy,
  /** The default is 1. */
  sweep_interval_minutes: minutes.max(7 * DAY_MINUTES).default(1),
});

const threadsSection = section({
  /** As `checkpointer.ttl` in langgraph.json. */
  ttl: threadTtl.prefault({}),
});

export interface ThreadsConfig extends Written<typeof threadsSection> {}
export interface ThreadSettings extends z.output<typeof threadsSection> {}

export const threads = writtenAs<ThreadsConfig, ThreadSettings>(threadsSection).prefault({});
