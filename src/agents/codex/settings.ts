import { z } from "zod";
import { type AgentMemoryConfig, memoryOptions } from "../../engine/memory/settings.js";
import { choice, section, suggest } from "../../platform/config/suggestions.js";
import { type Written, writtenAs } from "../../platform/config/written.js";
import { type ModelAccessConfig, modelAccess, openAIModel } from "../../sandbox/models/settings.js";
import { approvalPolicy, type HarnessOptions, harnessOptions, toolNames } from "../coding/harness-settings.js";
import { type AgentOptions, agentOptions } from "../coding/settings.js";

const EFFORTS = ["none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra"] as const;
const SUMMARIES = ["auto", "concise", "detailed", "none"] as const;
const TOOLS = ["exec_command", "apply_patch", "view_image", "update_plan", "spawn_agent"] as const;

export type CodexTool = (typeof TOOLS)[number];

/** Every name that a call of Codex's own can have, subagents apart. */
export const CODEX_CALLS: readonly string[] = [
  "exec",
  "wait",
  "exec_command",
  "write_stdin",
  "apply_patch",
  "view_image",
  "update_plan",
  "tool_search",
  "list_mcp_resources",
  "list_mcp_resource_templates",
  "read_mcp_resource",
  "clock__curr_time",
  "clock__sleep",
  "send_message_to_user_async",
];

const KEEPS_PATCHES = "Codex cannot turn apply_patch off. To guard it, name it in requireApproval.";

/** So that one list can serve both harnesses. */
export const CODEX_ALIASES: ReadonlyMap<string, string> = new Map(
  Object.entries({ bash: "exec_command", shell: "exec_command", edit: "apply_patch", write: "apply_patch" }),
);

/** A name that matched no call would let through what it was meant to guard, so each is respelled or refused. */
const requireApproval = approvalPolicy.transform((policy, context) => {
  if (!Array.isArray(policy)) return policy;
  return policy.map((given, index) => {
    const name = CODEX_ALIASES.get(given.toLowerCase()) ?? given.toLowerCase().replace(/[.-]/g, "_");
    if (!CODEX_CALLS.includes(name) && !/^mcp__.+__.|\*/.test(name)) {
      const message = `Codex has no tool ${given}. ${suggest(given, CODEX_CALLS)}`;
      context.addIssue({ code: "custom", path: [index], message });
    }
    return name;
  });
});

const disallowedTools = toolNames.superRefine((names, context) => {
  for (const [index, name] of names.entries()) {
    if (name === "apply_patch") {
      context.addIssue({ code: "custom", path: [index], message: KEEPS_PATCHES });
    } else if (!TOOLS.includes(name as CodexTool) && !/^mcp__[^*]+__([^*]+|\*)$/.test(name)) {
      const message = `must be mcp__<server>__<tool>, or one of Codex's own. ${suggest(name, TOOLS)}`;
      context.addIssue({ code: "custom", path: [index], message });
    }
  }
});

export const codexSection = section({
  type: z.literal("codex"),
  ...harnessOptions,
  ...modelAccess,
  requireApproval: requireApproval.default(false),
  model: openAIModel.prefault({}),
  /** The only ones of these that the agent has. The default is all. Codex cannot do without `apply_patch`. */
  tools: z
    .array(choice(TOOLS))
    .refine((names) => names.includes("apply_patch"), KEEPS_PATCHES)
    .default([...TOOLS]),
  /** Tools to take away: one of Codex's own, or `mcp__<server>__<tool>`. */
  disallowedTools: writtenAs<(Exclude<CodexTool, "apply_patch"> | `mcp__${string}__${string}`)[], string[]>(
    disallowedTools,
  ).default([]),
  /** The default is the model's own. */
  reasoningEffort: choice(EFFORTS).optional(),
  /** How much of its reasoning the model shows. The default is `auto`. */
  reasoningSummary: choice(SUMMARIES).default("auto"),
  ...memoryOptions,
  ...agentOptions,
});

export interface CodexAgentConfig
  extends AgentOptions,
    HarnessOptions,
    ModelAccessConfig,
    AgentMemoryConfig,
    Written<typeof codexSection> {}
export interface CodexSettings extends z.output<typeof codexSection> {}
