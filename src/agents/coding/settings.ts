// The settings that every coding agent has.
import { z } from "zod";
import { choice } from "../../platform/config/suggestions.js";
import { DAY_SECONDS, seconds } from "../../platform/config/values.js";
import { repository } from "../../sandbox/repository/settings.js";
import { sandbox } from "../../sandbox/settings.js";

export const agentOptions = {
  repository: repository.optional(),
  description: z.string().optional(),
  durability: choice(["async", "sync", "exit"]).default("async"),
  retainSteps: z.boolean().default(false),
  timeoutSeconds: seconds
    .positive()
    .max(7 * DAY_SECONDS)
    .default(3600),
  sandbox: sandbox.prefault({}),
};
