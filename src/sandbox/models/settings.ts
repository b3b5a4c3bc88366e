// The model setting, and the terms on which an agent uses its model.

import { z } from "zod";
import { choice, section } from "../../platform/config/suggestions.js";
import { count, httpUrl } from "../../platform/config/values.js";
import { CLAUDE_PROVIDERS, type ClaudeModel, type ClaudeProvider } from "./claude.js";

export interface GatewayConfig {
  /** Models that the sandbox may ask for, beside the agent's own. */
  allowModels?: string[];
  /** Lets the provider search and fetch the web for the agent, whatever its sandbox may reach. */
  allowFetch?: boolean;
  /** Lets the provider call MCP servers for the agent. */
  allowMcp?: boolean;
  /** Allows the provider's other tools, such as code execution, and its stored files. */
  allowProviderTools?: boolean;
}

/** Input, output and cached tokens all count. */
export interface BudgetConfig {
  /** For one turn, over all its attempts and the runs that answer its approvals. */
  tokensPerRun?: number;
  /** For each user, from midnight UTC. */
  tokensPerDay?: number;
}

export interface ModelAccessConfig {
  gateway?: GatewayConfig;
  budget?: BudgetConfig;
  /** Fails a turn that has cost this many US dollars, at its next request. The agent's models must have prices. */
  maxBudgetUsd?: number;
}

export interface ServerBudgetConfig {
  /** Over all agents, from midnight UTC. */
  tokensPerOwnerPerDay?: number;
}

export const modelId = z.string().regex(/^[!-~]{1,2048}$/, "must be a model's id, with no spaces.");
const label = z.string().regex(/^[A-Za-z0-9-]+$/, "must be letters, digits and dashes.");
const isFunction = (value: unknown): boolean => typeof value === "function";

/** The providers that each setting is for, where that is not all. */
const ONLY_FOR: Partial<Record<keyof ClaudeModel, ClaudeProvider[]>> = {
  apiKey: ["anthropic", "bedrock", "foundry"],
  region: ["bedrock", "vertex"],
  credentials: ["bedrock"],
  projectId: ["vertex"],
  resource: ["foundry"],
  accessToken: ["vertex", "foundry"],
};
const EXCLUSIVE = [
  ["apiKey", "credentials"],
  ["apiKey", "accessToken"],
  ["baseUrl", "resource"],
] as const;

const model = section({
  provider: choice(CLAUDE_PROVIDERS).optional(),
  id: modelId.optional(),
  apiKey: z.string().optional(),
  baseUrl: httpUrl.optional(),
  region: label.optional(),
  credentials: z
    .custom<NonNullable<ClaudeModel["credentials"]>>(
      (value) =>
        isFunction(value) ||
        z.object({ accessKeyId: z.string(), secretAccessKey: z.string() }).safeParse(value).success,
      "must be {accessKeyId, secretAccessKey}, or a function that gives that.",
    )
    .optional(),
  projectId: z.string().min(1).optional(),
  resource: label.optional(),
  accessToken: z
    .custom<NonNullable<ClaudeModel["accessToken"]>>(
      (value) => isFunction(value) || typeof value === "string",
      "must be a token, or a function that gives one.",
    )
    .optional(),
  temperature: z.number().min(0).max(1).optional(),
  topP: z.number().min(0).max(1).optional(),
  topK: z.int().min(0).optional(),
  maxRetries: z.int().min(0).max(100).optional(),
}).superRefine((setting, context) => {
  const refuse = (key: string, message: string): void => context.addIssue({ code: "custom", path: [key], message });
  for (const [key, providers] of Object.entries(ONLY_FOR)) {
    if (setting[key as keyof ClaudeModel] === undefined || providers.includes(setting.provider ?? "anthropic"))
      continue;
    refuse(key, `this is only for the provider ${providers.join(" or ")}.`);
  }
  for (const [one, other] of EXCLUSIVE)
    if (setting[one] && setting[other]) refuse(other, `give this or ${one}, not both.`);
});

/** What `claude()` returns, or a model's id. */
export const claudeModel = z.preprocess((value) => (typeof value === "string" ? { id: value } : value), model);

export const budget = section({ tokensPerRun: count.optional(), tokensPerDay: count.optional() }).prefault({});

export const serverBudget = section({ tokensPerOwnerPerDay: count.optional() }).prefault({});

/** For each agent that reaches its model through the gateway. */
export const modelAccess = {
  gateway: section({
    allowModels: z.array(modelId).default([]),
    allowFetch: z.boolean().default(false),
    allowMcp: z.boolean().default(false),
    allowProviderTools: z.boolean().default(false),
  }).prefault({}),
  budget,
  maxBudgetUsd: z.number({ error: "must be a number of dollars, written without quotes." }).positive().optional(),
};
