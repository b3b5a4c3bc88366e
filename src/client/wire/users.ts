import { z } from "zod";
import { section } from "../../platform/config/suggestions.js";
import { count, page, text, time } from "./fields.js";

export const listing = z.object({ offset: page.offset, limit: page.limit.unwrap().default(100) });
export const revoking = section({ reason: z.string().max(1000).optional() });

export const UserSummary = z.object({
  user: text,
  keys: z.array(text).describe("The names of their API keys."),
  threads: count,
  crons: count.describe("Those that are not paused, routines included."),
  revoked_at: time.nullable(),
  revoked_by: text.nullable(),
  reason: text.nullable(),
});
export type UserSummary = z.infer<typeof UserSummary>;

export const Revocation = z.object({ user: text, stopped_runs: count, paused_crons: count });
export type Revocation = z.infer<typeof Revocation>;

export const Restoration = z.object({ user: text, resumed_crons: count });
export type Restoration = z.infer<typeof Restoration>;
