import { type Log, SILENT } from "../lifecycle/log.js";
import type { TokenCounts } from "./token-meter.js";

/** What a sandbox may ask of the provider, beside its agent's own model. */
export interface GatewayRules {
  allowModels: readonly string[];
  allowFetch: boolean;
  allowMcp: boolean;
  allowProviderTools: boolean;
}

/** An attempt at a run. */
export interface Spender {
  readonly owner: string;
  readonly runId: string;
  report(report: { usage: Record<string, number> }): void;
}

/** One attempt's spending of tokens. */
export interface TokenAccount {
  /** Call it before each request. Throws `TokenBudgetExceeded` once a budget is used up. */
  admit(): Promise<void>;
  /** Counts towards the run's usage and its budgets. */
  add(tokens: Partial<TokenCounts>): void;
  /** Counts towards the budgets alone. */
  addEstimate(tokens: number): void;
  /** Stores what has been added. It never rejects: the next `admit` tries again, and does. */
  settle(): Promise<void>;
}

/** The terms on which one agent uses its model. */
export interface ModelAccess {
  rules: GatewayRules;
  log: Log;
  account(spender: Spender): TokenAccount;
}

/** Reports usage, and has no budget. */
export function unlimitedAccount(spender: Pick<Spender, "report">): TokenAccount {
  return {
    admit: async () => {},
    add: (usage) => spender.report({ usage }),
    addEstimate: () => {},
    settle: async () => {},
  };
}

export const DEFAULT_ACCESS: ModelAccess = {
  rules: { allowModels: [], allowFetch: false, allowMcp: false, allowProviderTools: false },
  log: SILENT,
  account: unlimitedAccount,
};
