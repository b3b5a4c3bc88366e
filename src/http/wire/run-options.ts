// What a caller may ask of a run, wherever the run comes from: a REST route, a protocol command or a cron.
import { z } from "zod";
import type { Submission } from "../../engine/runs/admission.js";
import { DURABILITIES } from "../../engine/runs/agent.js";
import { MULTITASK_STRATEGIES } from "../../engine/runs/rows.js";
import { COMPLETIONS } from "../../engine/runs/stateless.js";
import { choice } from "../../platform/config/suggestions.js";
import { id, jsonObject, metadata } from "../requests.js";
import { STREAM_MODES } from "../streams/stream-modes.js";

const MAX_DELAY_SECONDS = 365 * 24 * 3600;
const MAX_WEBHOOK_LENGTH = 2048;

const nodes = z.union([z.literal("*"), z.array(z.string())]).optional();
const position = z.object({ checkpoint_id: id.nullish(), checkpoint_map: z.record(z.string(), id).nullish() });

export const runOptions = z.object({
  assistant_id: z.string(),
  input: z.unknown().optional(),
  command: jsonObject.optional(),
  config: z
    .looseObject({
      configurable: jsonObject.and(position).optional(),
      recursion_limit: z.int().positive().optional(),
      tags: z.array(z.string()).optional(),
    })
    .default({}),
  context: jsonObject.optional(),
  metadata: metadata.default({}),
  checkpoint_id: id.optional(),
  checkpoint: position.optional(),
  interrupt_before: nodes,
  interrupt_after: nodes,
  stream_mode: z.preprocess((value) => [value].flat(), z.array(choice(STREAM_MODES))).default([]),
  stream_subgraphs: z.boolean().default(false),
  durability: choice(DURABILITIES).optional(),
  checkpoint_during: z.boolean().optional(),
  multitask_strategy: choice(MULTITASK_STRATEGIES).default("enqueue"),
  after_seconds: z.number().min(0).max(MAX_DELAY_SECONDS).default(0),
  if_not_exists: choice(["reject", "create"]).default("reject"),
  on_disconnect: choice(["continue", "cancel"]).default("continue"),
  on_completion: choice(COMPLETIONS)
    .optional()
    .describe("For a run with no thread. The default is `delete` for a graph, and otherwise `keep`."),
  webhook: z.string().max(MAX_WEBHOOK_LENGTH).optional(),
  strict_resume: z.boolean().optional(),
});

export type RunOptions = z.output<typeof runOptions>;

export function toSubmission(options: RunOptions, threadId: string): Submission {
  const { input, command, config, context, checkpoint, interrupt_before, interrupt_after, stream_subgraphs } = options;
  return {
    threadId,
    assistant: options.assistant_id,
    request: {
      input,
      command,
      config,
      context,
      interrupt_before,
      interrupt_after,
      stream_subgraphs,
      stream_mode: options.stream_mode.length > 0 ? [...new Set(options.stream_mode)] : ["values"],
      checkpoint_id:
        options.checkpoint_id ?? checkpoint?.checkpoint_id ?? config.configurable?.checkpoint_id ?? undefined,
      checkpoint_map: checkpoint?.checkpoint_map ?? config.configurable?.checkpoint_map ?? undefined,
      durability: options.durability ?? (options.checkpoint_during === false ? "exit" : undefined),
      strict_resume: options.strict_resume,
      webhook: options.webhook || undefined,
    },
    metadata: options.metadata,
    strategy: options.multitask_strategy,
    afterSeconds: options.after_seconds,
    createThread: options.if_not_exists === "create",
  };
}
