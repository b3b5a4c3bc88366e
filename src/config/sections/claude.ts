import { z } from "zod";
import { choice } from "../suggestions.js";
import { type HarnessOptions, harnessOptions, toolNames } from "./harness.js";

const EFFORTS = ["low", "medium", "high", "xhigh", "max"] as const;

export interface ClaudeOptions extends HarnessOptions {
  /** The only ones of Claude Code's own tools that the agent has. By default it has all that work in a sandbox. */
  tools?: string[];
  /** Tools to take away, Claude Code's own or an MCP server's. */
  disallowedTools?: string[];
  reasoningEffort?: (typeof EFFORTS)[number];
  /** Fails a run that has cost more than this, by Claude Code's own estimate. */
  maxBudgetUsd?: number;
}

export const claudeOptions = {
  ...harnessOptions,
  tools: toolNames.optional(),
  disallowedTools: toolNames.default([]),
  reasoningEffort: choice(EFFORTS).optional(),
  maxBudgetUsd: z.number({ error: "must be a number of dollars, written without quotes." }).positive().optional(),
};
