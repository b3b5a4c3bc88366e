import { z } from "zod";
import { choice } from "../../platform/config/suggestions.js";
import { id, jsonObject, page, text, time } from "./fields.js";

/** Each entry holds a call's whole arguments. */
const MAX_PAGE = 100;

export const listing = z.object({
  status: choice(["pending", "decided"]).default("pending"),
  thread_id: id.optional(),
  limit: page.limit.pipe(z.number().max(MAX_PAGE)),
  offset: page.offset,
});

export const Approval = z.object({
  thread_id: id,
  interrupt_id: text,
  graph_id: text,
  status: z.enum(["pending", "decided", "expired"]),
  request: jsonObject,
  requested_at: time,
  expires_at: time.nullable(),
  run_id: id.nullable(),
  decisions: z.array(jsonObject).nullable(),
  decided_by: text.nullable(),
  decided_at: time.nullable(),
});
export type Approval = z.infer<typeof Approval>;
