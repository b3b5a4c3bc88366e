// The thread protocol: a command, the `params` of each method, and what a subscription asks for.
import { z } from "zod";
import { id, jsonObject, page } from "./fields.js";

export const command = z.object({ id: z.int().min(0), method: z.string().max(100), params: jsonObject.default({}) });
export type Command = z.infer<typeof command>;
const CHANNELS = ["values", "updates", "messages", "tools", "lifecycle", "input", "checkpoints", "tasks", "custom"];

const channel = z
  .string()
  .max(256)
  .refine((name) => CHANNELS.includes(name) || /^custom:./.test(name), {
    error: `must be one of ${CHANNELS.join(", ")}, or custom:<name>.`,
  });

export const namespace = z.array(z.string().max(512)).max(100);

/** What a subscription asks for. */
export const filter = z.object({
  channels: z.array(channel).min(1).max(100),
  namespaces: z.array(namespace).max(1000).optional(),
  depth: z.int().min(0).optional(),
  since: z.int().min(0).optional(),
});

export type Filter = z.infer<typeof filter>;
export const answer = z.object({ interrupt_id: z.string().min(1).max(256), response: z.unknown() });
export const answers = z.object({ responses: z.array(answer).min(1).max(1000) });

export const redirection = z.object({
  update: z.union([jsonObject, z.array(z.unknown())]).optional(),
  goto: z.union([z.string(), jsonObject, z.array(z.union([z.string(), jsonObject]))]).optional(),
});

export const injection = z.object({
  namespace: namespace.default([]),
  message: z.looseObject({ role: z.enum(["user", "system"]), content: z.string() }),
});

export const MAX_SUBSCRIPTIONS = 100;
export const unsubscription = z.object({ subscription_id: z.string() });

export const reconnection = z.object({
  last_event_id: z.string().optional(),
  subscriptions: z.array(z.string()).max(MAX_SUBSCRIPTIONS).optional(),
});

export const stateQuery = z.object({ namespace: namespace.default([]), keys: z.array(z.string()).optional() });
export const historyQuery = z.object({ namespace: namespace.default([]), limit: page.limit, before: id.optional() });
export const treeQuery = z.object({ run_id: z.string().optional() });
