import { z } from "zod";
import { choice, section } from "../../platform/config/suggestions.js";
import { count, id, page, text, time } from "./fields.js";

/** `sending` is a call that is being tried again. */
export const GIVEN_UP_STATUSES = ["given_up", "sending"] as const;

export const listing = z.object({ status: choice(GIVEN_UP_STATUSES).optional(), thread_id: id.optional(), ...page });
const DAY_SECONDS = 86_400;

export const rotation = section({
  overlap_seconds: z
    .number()
    .min(0)
    .max(30 * DAY_SECONDS)
    .default(DAY_SECONDS),
});

export const Webhook = z.object({
  run_id: id,
  thread_id: id,
  assistant_id: id,
  run_status: text,
  webhook: text.describe("The address."),
  status: z.enum(GIVEN_UP_STATUSES),
  tries: count,
  reason: text.describe("Why the last try failed."),
  given_up_at: time,
  expires_at: time,
});
export type Webhook = z.infer<typeof Webhook>;

export const WebhookSecret = z.object({
  secret: text.describe("For a Standard Webhooks library."),
  previous_expires_at: time.nullable().describe("Until when calls are also signed with the secret before it."),
});
export type WebhookSecret = z.infer<typeof WebhookSecret>;
