// What users write. The schema in schema.ts checks it and fills in the defaults.

import type { ClaudeOptions } from "../../agents/claude/settings.js";
import type { CodexOptions } from "../../agents/codex/settings.js";
import type { CheckpointerConfig, GraphConfig } from "../../agents/graph/settings.js";
import type { AuthConfig } from "../../engine/access/settings.js";
import type { LimitsConfig } from "../../engine/limits/settings.js";
import type { AgentMemoryConfig, StoreConfig, StoreLike } from "../../engine/memory/settings.js";
import type { ThreadsConfig } from "../../engine/threads/settings.js";
import type { WebhooksConfig } from "../../engine/webhooks/settings.js";
import type { HttpConfig } from "../../http/settings.js";
import type { ClaudeModel } from "../../sandbox/models/claude.js";
import type { PricesConfig } from "../../sandbox/models/price-settings.js";
import type { ModelAccessConfig, ServerBudgetConfig } from "../../sandbox/models/settings.js";
import type { RepositoryConfig } from "../../sandbox/repository/settings.js";
import type { SandboxConfig } from "../../sandbox/settings.js";
import type { CheckpointStore } from "../../storage/stores/checkpoint-store.js";
import type { CompanyConfig } from "../../workflows/company/settings.js";
import type { SuiteConfig } from "../../workflows/evals/cases.js";

export interface AgentOptions {
  description?: string;
  /** Checked out at `/workspace/repository` on a thread's first turn. The thread stays on that commit. */
  repository?: RepositoryConfig;
  /** When steps are stored, unless a run says otherwise. The default is `async`. */
  durability?: "async" | "sync" | "exit";
  /** Keeps a turn's step checkpoints for as long as the turn's own. */
  retainSteps?: boolean;
  /** How long one attempt at a turn may take. The default is an hour. */
  timeoutSeconds?: number;
}

export interface ClaudeAgentConfig extends AgentOptions, ClaudeOptions, ModelAccessConfig, AgentMemoryConfig {
  type: "claude";
  model?: ClaudeModel;
  sandbox?: SandboxConfig;
}

export interface CodexAgentConfig extends AgentOptions, CodexOptions, AgentMemoryConfig {
  type: "codex";
  sandbox?: SandboxConfig;
}

export interface CommandAgentConfig extends AgentOptions {
  type: "command";
  /** The program and its arguments. It gets the message on standard input. The default is `["sh"]`. */
  command?: string[];
  sandbox?: SandboxConfig;
}

export type AgentConfig = ClaudeAgentConfig | CodexAgentConfig | CommandAgentConfig;

export interface TidemarkConfig {
  agents?: Record<string, AgentConfig>;
  /** LangGraph graphs, or where to find them: `"./graph.ts:graph"`. */
  graphs?: Record<string, GraphConfig>;
  /** Keeps graphs' checkpoints outside the database. */
  checkpointer?: CheckpointerConfig;
  /** Who may call the server, and use each agent. */
  auth?: AuthConfig;
  budget?: ServerBudgetConfig;
  /** What models cost, over the built-in list prices. */
  prices?: PricesConfig;
  http?: HttpConfig;
  /** Serves the web console at `/`. The default is true. */
  console?: boolean;
  threads?: ThreadsConfig;
  webhooks?: WebhooksConfig;
  limits?: LimitsConfig;
  /** Products, tasks, routines and the two built-in managers. Off by default. */
  company?: CompanyConfig | boolean;
  /** Long-term memory: the built-in store's settings, or a `BaseStore` in its place. */
  store?: StoreConfig | StoreLike;
  checkpoints?: {
    /** A store or its URL. `--checkpoint-store` wins over it. */
    store?: string | CheckpointStore;
    /** Keeps up to this many downloaded bytes in the data folder. Off by default. */
    cacheBytes?: number;
    /**
     * How long an unused object stays, so that a backup of the database can still be restored. The default is a week, or
     * 0 when the store is in the data folder or in the database itself.
     */
    deleteAfterSeconds?: number;
    /** The most that the background verification reads, on all replicas together. The default is 1 MiB, and 0 is off. */
    verifyBytesPerSecond?: number;
    /** How long after it was verified an object is due again. The default is a day. */
    verifyIntervalSeconds?: number;
    /** The default is 600. */
    sweepIntervalSeconds?: number;
    /** How long a run waits for a store that is down or full. The default is as long as its timeout allows. */
    retrySeconds?: number;
  };
  worker?: {
    /** How many runs this replica works on at once. The default is 10. */
    concurrency?: number;
    /** A run that has been cut off this often fails. The default is 5. */
    maxAttempts?: number;
    /** How long a stopping replica waits for the steps in progress. The default is 25. */
    drainSeconds?: number;
    /** How much disk the working copies of idle threads may take. The default is 10 GiB. */
    workingCopyBytes?: number;
  };
  /** How many of a run's events are kept for replay. The defaults are 50,000 and 64 MiB. */
  events?: { maxCount?: number; maxBytes?: number };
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

export interface EvalSuite extends SuiteConfig {
  /** The temporary server's configuration, or its file. */
  server?: string | TidemarkConfig;
}

/** Gives a case file its types. */
export function defineEvals(suite: EvalSuite): EvalSuite {
  return suite;
}
