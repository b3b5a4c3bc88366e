// What a caller may ask of a run, wherever the run comes from: a REST route, a protocol command or a cron.
import type { RunOptions } from "../../client/wire/runs.js";
import type { Submission } from "../../engine/runs/admission.js";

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
