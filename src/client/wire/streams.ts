import { z } from "zod";
import { count, id, jsonObject } from "./fields.js";

export const STREAM_MODES = [
  "values",
  "updates",
  "messages",
  "messages-tuple",
  "tools",
  "tasks",
  "checkpoints",
  "debug",
  "events",
  "lifecycle",
  "custom",
] as const;

export const THREAD_MODES = ["run_modes", "lifecycle", "state_update"] as const;
export type ThreadMode = (typeof THREAD_MODES)[number];

export interface Frame {
  event: string;
  data: unknown;
}

export const Reply = z.object({
  type: z.enum(["success", "error"]),
  id: count.nullable(),
  result: jsonObject.optional(),
});
export type Reply = z.infer<typeof Reply>;
export const place = z.object({ last_event_id: z.string().optional(), checkpoint_id: id.optional() });
