import { z } from "zod";
import { claudeOptions } from "../../agents/claude/settings.js";
import { codexOptions } from "../../agents/codex/settings.js";
import { checkpointerSetting, graphSetting } from "../../agents/graph/settings.js";
import { auth } from "../../engine/access/settings.js";
import { isManagerId } from "../../engine/assistants/manager-ids.js";
import { limits } from "../../engine/limits/settings.js";
import { agentMemory, memoryStore } from "../../engine/memory/settings.js";
import { threads } from "../../engine/threads/settings.js";
import { webhooks } from "../../engine/webhooks/settings.js";
import { http } from "../../http/settings.js";
import { choice, describeIssues, section, suggest } from "../../platform/config/suggestions.js";
import { count, seconds, text } from "../../platform/config/values.js";
import { ConfigurationError } from "../../platform/errors.js";
import { isJsonObject } from "../../platform/json.js";
import { prices } from "../../sandbox/models/price-settings.js";
import { claudeModel, modelAccess, serverBudget } from "../../sandbox/models/settings.js";
import { checkRepositoryUrl, isBranchName } from "../../sandbox/repository/url.js";
import { sandbox } from "../../sandbox/settings.js";
import type { CheckpointStore } from "../../storage/stores/checkpoint-store.js";
import { company } from "../../workflows/company/settings.js";
import { refusePassedSecrets } from "./server-secrets.js";
import type { TidemarkConfig, TokenSource } from "./types.js";

const DAY_SECONDS = 24 * 3600;
const GIT_TOKENS = ["GITHUB_TOKEN", "GITHUB_READ_TOKEN"];
const AGENT_TYPES = ["claude", "codex", "command"];

const RESERVED = "this name is reserved for a built-in manager. Choose another.";
const isFree = (value: string): boolean => !isManagerId(value);
const name = z
  .string()
  .regex(/^\w[\w.-]{0,99}$/, "a name is up to 100 letters, digits, dots, dashes and underscores.")
  .refine(isFree, RESERVED);

const repository = section({
  url: z.string(),
  branch: z.string().refine(isBranchName, "this is not a branch's name.").optional(),
  depth: count.optional(),
  submodules: z.boolean().default(true),
  allowedHosts: z.array(z.string().regex(/^[^/@\s]+$/, "must be a host's name, with or without a port.")).default([]),
  token: z
    .custom<TokenSource>(
      (value) => typeof value === "function",
      "must be a function. A fixed token goes in GITHUB_READ_TOKEN.",
    )
    .optional(),
  tokenVariable: z
    .string()
    .refine(
      (variable) => /^[A-Za-z_]\w*$/.test(variable) && variable !== "GITHUB_TOKEN",
      "must be a variable's name, and not GITHUB_TOKEN.",
    )
    .optional(),
  identity: section({
    name: text.min(1).default("Tidemark agent"),
    email: text.min(1).default("agent@tidemark.invalid"),
  }).prefault({}),
}).transform((settings, context) => {
  const checked = checkRepositoryUrl(settings.url, settings.allowedHosts);
  if (checked.problem === undefined) return { ...settings, url: checked.url };
  context.addIssue({ code: "custom", path: ["url"], message: checked.problem });
  return settings;
});

const common = {
  repository: repository.optional(),
  description: z.string().optional(),
  durability: choice(["async", "sync", "exit"]).default("async"),
  retainSteps: z.boolean().default(false),
  timeoutSeconds: seconds
    .positive()
    .max(7 * DAY_SECONDS)
    .default(3600),
  sandbox: sandbox.prefault({}),
};

const claudeAgent = section({
  type: z.literal("claude"),
  model: claudeModel.prefault({}),
  ...modelAccess,
  memory: agentMemory,
  ...claudeOptions,
  ...common,
});

const codexAgent = section({ type: z.literal("codex"), ...codexOptions, memory: agentMemory, ...common });

const commandAgent = section({
  type: z.literal("command"),
  command: z.array(text, { error: 'must be a list, such as ["python3", "agent.py"].' }).min(1).default(["sh"]),
  ...common,
});

const agent = z.discriminatedUnion("type", [claudeAgent, codexAgent, commandAgent], {
  error: ({ input }) => {
    if (!isJsonObject(input)) return 'must be an object, such as {"type": "claude"}.';
    const problem = input.type === undefined ? "it is required." : `${JSON.stringify(input.type)} is not known.`;
    return `${problem} ${suggest(input.type, AGENT_TYPES)}`;
  },
});

/** The settings that an agent of any type has. */
export const AGENT_SETTING_NAMES: readonly string[] = agent.options.flatMap(({ shape }) => Object.keys(shape));

const store = z.custom<string | CheckpointStore>(
  (value) => typeof value === "string" || (isJsonObject(value) && typeof value.put === "function"),
  "must be a store's URL, or a CheckpointStore.",
);
// LangGraph projects have graphs with names such as "ReAct Agent".
const graphName = z
  .string()
  .regex(/^[^\p{C}/]{1,100}$/u, "a name is up to 100 printable characters, with no slash.")
  .refine(isFree, RESERVED);

const schema = section({
  $schema: z.string().optional(),
  agents: z.record(name, agent).default({}),
  graphs: z.record(graphName, graphSetting).default({}),
  checkpointer: checkpointerSetting,
  auth,
  http,
  console: z.boolean().default(true),
  limits,
  threads,
  webhooks,
  budget: serverBudget,
  prices,
  company,
  store: memoryStore,
  checkpoints: section({
    store: store.optional(),
    cacheBytes: count.optional(),
    deleteAfterSeconds: seconds.max(3650 * DAY_SECONDS).optional(),
    verifyBytesPerSecond: z
      .int()
      .min(0)
      .default(1024 * 1024),
    verifyIntervalSeconds: seconds
      .positive()
      .max(3650 * DAY_SECONDS)
      .default(DAY_SECONDS),
    sweepIntervalSeconds: seconds
      .positive()
      .max(7 * DAY_SECONDS)
      .default(600),
    retrySeconds: seconds.optional(),
  }).prefault({}),
  worker: section({
    concurrency: count.max(1000).default(10),
    maxAttempts: count.max(1000).default(5),
    drainSeconds: seconds.max(DAY_SECONDS).default(25),
    workingCopyBytes: z
      .int()
      .min(0)
      .default(10 * 1024 ** 3),
  }).prefault({}),
  events: section({ maxCount: count.default(50_000), maxBytes: count.default(64 * 1024 ** 2) }).prefault({}),
}).superRefine((settings, context) => {
  const { agents, graphs } = settings;
  refusePassedSecrets(settings, context);
  for (const [key, { repository, sandbox }] of Object.entries(agents)) {
    for (const variable of [...Object.keys(sandbox.env), ...sandbox.passEnv].filter(
      (variable) => repository && [...GIT_TOKENS, repository.tokenVariable].includes(variable),
    )) {
      const message =
        "a git token must not enter a sandbox. Set GITHUB_READ_TOKEN for the server, which does the fetching.";
      context.addIssue({ code: "custom", path: ["agents", key, "sandbox", "env", variable], message });
    }
  }
  for (const key of Object.keys(graphs).filter((key) => Object.hasOwn(agents, key))) {
    context.addIssue({ code: "custom", path: ["graphs", key], message: "an agent has this name too. Rename one." });
  }
});

export type Settings = z.output<typeof schema>;
export type RepositorySettings = z.output<typeof repository>;
export type ClaudeSettings = z.output<typeof claudeAgent>;
export type AgentSettings = z.output<typeof agent>;

/** Checks a configuration and fills in its defaults. The error lists every problem with its path. */
export function parseConfig(config: TidemarkConfig, source = "The configuration"): Settings {
  const result = schema.safeParse(config);
  if (result.success) return result.data;
  const problems = describeIssues(result.error, "the file").map((line) => `\n  ${line}`);
  throw new ConfigurationError(`${source} is not valid:${problems.join("")}`);
}
