// What the routes for access, operations and the server itself answer with.
import { z } from "zod";
import { AUDIT_ACTIONS } from "../../engine/access/audit.js";
import { GROUPINGS } from "../../engine/usage/reports.js";
import { SHARE_LEVELS } from "../../platform/principal.js";
import { TOKEN_KINDS } from "../../sandbox/models/tokens.js";
import { id, jsonObject as object } from "../requests.js";
import { count, Failure, text, time } from "./fields.js";

const User = z.object({
  user: text,
  groups: z.array(text),
  roles: z.array(text),
  display_name: z.unknown().describe("Text, unless an `authenticate` handler gave something else."),
  source: z.enum(["local", "key", "jwt", "handler"]),
  owner: text.optional().describe("Whose things they work with, if an `authenticate` handler named an owner."),
});
const Sharing = z.object({ owner: text, shares: z.array(z.object({ group: text, access: z.enum(SHARE_LEVELS) })) });
const Pause = z.object({
  agent: text.nullable().describe("`null` for the whole queue."),
  paused_by: text,
  paused_at: time,
  reason: text.nullable(),
});
const UserSummary = z.object({
  user: text,
  keys: z.array(text).describe("The names of their API keys."),
  threads: count,
  crons: count.describe("Those that are not paused, routines included."),
  revoked_at: time.nullable(),
  revoked_by: text.nullable(),
  reason: text.nullable(),
});
const Revocation = z.object({ user: text, stopped_runs: count, paused_crons: count });
const Restoration = z.object({ user: text, resumed_crons: count });
const WebhookSecret = z.object({
  secret: text.describe("For a Standard Webhooks library."),
  previous_expires_at: time.nullable().describe("Until when calls are also signed with the secret before it."),
});
const AuditEntry = z.object({
  entry_id: count,
  at: time,
  action: z.enum(AUDIT_ACTIONS),
  details: object,
  user: text.nullable().describe("`null` for the server itself."),
  key: text.nullable().describe("The name of their API key."),
  owner: text.describe("Whose resource it was."),
});

const sizes = { logical_bytes: count, stored_bytes: count };
const usage = z.record(text, z.number());
const FailedRun = Failure.extend({
  owner: text,
  thread_id: id,
  run_id: id,
  agent: text,
  product_id: text.nullable(),
  status: z.enum(["error", "timeout"]),
  ended_at: time,
});
const Operations = z.object({
  hours: count,
  queue: z.object({
    running: count,
    waiting: count,
    delayed: count,
    retrying: count,
    interrupted_threads: count,
    oldest_waiting_seconds: count.nullable(),
    replicas: z.array(z.object({ replica_id: text, running: count })),
    crons: z.object({ enabled: count, paused: count, refused: count, overdue: count }),
  }),
  runs: z.record(text, count).describe("The runs that ended within `hours`, by status."),
  failed_runs: z.array(FailedRun),
  storage: z.object({
    checkpoints: count,
    ...sizes,
    unused_bytes: count,
    database_bytes: count,
    history: z.array(z.object({ date: text.meta({ format: "date" }), ...sizes })),
    hold: z
      .object({ reason: z.enum(["shared", "moved"]), since: time, message: text })
      .nullable()
      .describe("Set while nothing is deleted, because a copy of the database may need the store's objects."),
    verification: z.object({
      bytes_per_second: count,
      interval_seconds: z.number(),
      verified_bytes: count,
      pending_bytes: count,
      damaged_objects: count,
      damaged_threads: count,
      read_bytes: count,
      repairs: count,
    }),
  }),
  cost: z.object({ usage, by_agent: z.array(z.object({ agent: text, model: text.nullable(), usage })) }),
});
const Replica = z.object({
  replica_id: text,
  host: text,
  role: text,
  version: text,
  concurrency: count,
  running: count,
  alive: z.boolean(),
  started_at: time,
  seen_at: time,
});

const Cost = z.object({ cost_usd: z.number().nullable().describe("`null` when a price is unknown.") });
const Usage = Cost.extend({
  ...Object.fromEntries(GROUPINGS.map((name) => [name, text.nullable().optional().describe("If grouped by this.")])),
  ...Object.fromEntries(["tokens", ...TOKEN_KINDS, "unpriced_tokens", "estimated_tokens"].map((name) => [name, count])),
  priced_cost_usd: z.number(),
});

export const SERVER_RESOURCES = {
  Cost,
  Usage,
  UserSummary,
  Revocation,
  Restoration,
  WebhookSecret,
  User,
  Sharing,
  Pause,
  AuditEntry,
  Operations,
  Replica,
  StorageSample: z.object({ taken_at: time, ...sizes }),
  Health: z.object({ ok: z.literal(true) }),
  Info: z.object({ version: text, flags: z.record(text, z.boolean()) }),
};
