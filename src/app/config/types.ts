// What a configuration file imports. It loads nothing else, so every import here is of types.

import type { ClaudeAgentConfig } from "../../agents/claude/settings.js";
import type { CodexAgentConfig } from "../../agents/codex/settings.js";
import type { CommandAgentConfig } from "../../agents/command/settings.js";
import type { worker } from "../../engine/runs/settings.js";
import type { Written } from "../../platform/config/written.js";
import type { ClaudeModel } from "../../sandbox/models/settings.js";
import type { checkpoints } from "../../storage/checkpoints/settings.js";
import type { SuiteConfig } from "../../workflows/evals/schema.js";
import type { schema } from "./schema.js";

export interface TidemarkConfig extends Omit<Written<typeof schema>, "$schema" | "checkpoints" | "worker"> {
  // Straight from their own files, which have their doc comments.
  checkpoints?: Written<typeof checkpoints>;
  worker?: Written<typeof worker>;
}

/** Gives a `tidemark.config.ts` its types. */
export function defineConfig(config: TidemarkConfig): TidemarkConfig {
  return config;
}

export function claudeAgent(options: Omit<ClaudeAgentConfig, "type"> = {}): ClaudeAgentConfig {
  return { ...options, type: "claude" };
}

export function codexAgent(options: Omit<CodexAgentConfig, "type"> = {}): CodexAgentConfig {
  return { ...options, type: "codex" };
}

export function commandAgent(options: Omit<CommandAgentConfig, "type"> = {}): CommandAgentConfig {
  return { ...options, type: "command" };
}

/** A model setting: `claude()`, `claude("claude-opus-5")` or `claude({ provider: "bedrock", region })`. */
export function claude(model: string | ClaudeModel = {}): ClaudeModel {
  return typeof model === "string" ? { id: model } : model;
}

export interface EvalSuite extends SuiteConfig {
  /** The temporary server's configuration, or its file. */
  server?: string | TidemarkConfig;
}

/** Gives a case file its types. */
export function defineEvals(suite: EvalSuite): EvalSuite {
  return suite;
}
