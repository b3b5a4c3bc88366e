import { type Log, SILENT } from "../../platform/lifecycle/log.js";
import type { Prices } from "./prices.js";
import type { MeteredRequest } from "./tokens.js";

/** What a sandbox may ask of the provider, beside its agent's own model. */
export interface GatewayRules {
  allowModels: readonly string[];
  allowFetch: boolean;
  allowMcp: boolean;
  allowProviderTools: boolean;
}

/** What limits are measured against. Tokens are of all kinds, and the days are those of whoever started the run. */
export interface Spent {
  turnTokens: number;
  turnReplies: number;
  turnCost: number;
  /** A model whose requests in this turn have no price, and so are not in `turnCost`. */
  unpricedModel: string | null;
  agentTokensToday: number;
  tokensToday: number;
}

/** One attempt's entries in the ledger. They are not fenced: what a replaced attempt used has been paid for too. */
export interface Spending {
  readonly agent: string;
  readonly prices: Prices;
  /** Stored within a second. `ended` is set the last time that a request is recorded. */
  record(request: MeteredRequest, ended: boolean): void;
  /** Stores what has been recorded now. It never rejects: what fails is tried again in the background. */
  settle(): Promise<void>;
  /**
   * Over this run and the earlier ones of its turn, on every replica. The day's figures, which take longer as the day
   * goes on, are 0 unless `daily`. Rejects if the database is down.
   */
  spent(earlierRuns: readonly string[], daily: boolean): Promise<Spent>;
}

export interface PlannedRequest {
  model: string;
  /** Whether it asks for the agent's own next reply, and is not a subagent's, a summary or a side job. */
  reply: boolean;
}

/** An attempt's spending, under its agent's limits. */
export interface TokenAccount extends Pick<Spending, "record" | "settle"> {
  /** Call it before each request, and with none before the work begins. Throws `LimitReached`. */
  admit(request?: PlannedRequest): Promise<void>;
}

/** The terms on which one agent uses its model. */
export interface ModelAccess {
  rules: GatewayRules;
  log: Log;
  /** `earlierRuns` are those of the same turn, which were interrupted for an approval. */
  account(spending: Spending, earlierRuns?: readonly string[]): TokenAccount;
}

export function unlimitedAccount(spending: Pick<Spending, "record" | "settle">): TokenAccount {
  return {
    admit: async () => {},
    record: (request, ended) => spending.record(request, ended),
    settle: () => spending.settle(),
  };
}

export const DEFAULT_ACCESS: ModelAccess = {
  rules: { allowModels: [], allowFetch: false, allowMcp: false, allowProviderTools: false },
  log: SILENT,
  account: unlimitedAccount,
};
