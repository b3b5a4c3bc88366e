// The settings that every coding agent has.

import { z } from "zod";
import { choice } from "../../platform/config/suggestions.js";
import { DAY_SECONDS, seconds } from "../../platform/config/values.js";
import type { Written } from "../../platform/config/written.js";
import { repository } from "../../sandbox/repository/settings.js";
import { sandbox } from "../../sandbox/settings.js";

export const agentOptions = {
  /** Checked out at `/workspace/repository` on a thread's first turn. The thread stays on that commit. */
  repository: repository.optional(),
  description: z.string().optional(),
  /** When steps are stored, unless a run says otherwise. The default is `async`. */
  durability: choice(["async", "sync", "exit"]).default("async"),
  /** Keeps a turn's step checkpoints for as long as the turn's own. */
  retainSteps: z.boolean().default(false),
  /** How long one attempt at a turn may take. The default is an hour. */
  timeoutSeconds: seconds
    .positive()
    .max(7 * DAY_SECONDS)
    .default(3600),
  sandbox: sandbox.prefault({}),
};

export interface AgentOptions extends Written<z.ZodObject<typeof agentOptions>> {}
