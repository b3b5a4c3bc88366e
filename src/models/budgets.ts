import { only, type Queryable } from "../db/database.js";
import { TidemarkError } from "../errors.js";
import { type Spender, type TokenAccount, unlimitedAccount } from "./access.js";

export interface TokenLimits {
  tokensPerRun?: number;
  /** For this agent, on behalf of one owner. */
  tokensPerDay?: number;
  /** For one owner, over all agents. */
  tokensPerOwnerPerDay?: number;
}

/** By the database's clock, so that replicas agree. */
const TODAY = "(now() AT TIME ZONE 'UTC')::date";

const READ = `
  SELECT coalesce((SELECT tokens FROM tidemark.run_tokens WHERE run_id = $3), 0) AS "tokensPerRun",
    coalesce(sum(tokens) FILTER (WHERE agent = $2), 0)::bigint AS "tokensPerDay",
    coalesce(sum(tokens), 0)::bigint AS "tokensPerOwnerPerDay"
  FROM tidemark.daily_tokens WHERE owner = $1 AND day = ${TODAY}`;

const ADD_TO_DAY = `
  INSERT INTO tidemark.daily_tokens AS spent VALUES ($1, ${TODAY}, $2, $4)
  ON CONFLICT (owner, day, agent) DO UPDATE SET tokens = spent.tokens + $4`;

const ADD = `
  WITH today AS (${ADD_TO_DAY})
  INSERT INTO tidemark.run_tokens AS spent SELECT run_id, $1, $4 FROM tidemark.runs WHERE run_id = $3 FOR KEY SHARE
  ON CONFLICT (run_id) DO UPDATE SET tokens = spent.tokens + $4`;

const RENEWAL = "It starts afresh at midnight UTC.";

/**
 * Keeps the count in the database, so that it holds across attempts and replicas. Its writes are not fenced: tokens
 * that a cancelled or replaced attempt used have been paid for all the same.
 */
class BudgetedAccount implements TokenAccount {
  #unstored = 0;
  #storing: Promise<void> = Promise.resolve();

  constructor(
    private readonly db: Queryable,
    private readonly agent: string,
    private readonly limits: TokenLimits,
    private readonly spender: Spender,
  ) {}

  async admit(): Promise<void> {
    await this.#store();
    const spent = only(await this.db.query<Required<TokenLimits>>(READ, this.#keys()));
    const budgets: [keyof TokenLimits, string, string][] = [
      ["tokensPerRun", "This run", "Send another message to go on."],
      ["tokensPerDay", `Today the agent ${this.agent}`, RENEWAL],
      ["tokensPerOwnerPerDay", "Today this user", RENEWAL],
    ];
    for (const [key, who, advice] of budgets) {
      const limit = this.limits[key];
      if (limit === undefined || spent[key] < limit) continue;
      const message = `${who} has used ${spent[key]} tokens, and budget.${key} is ${limit}. ${advice}`;
      throw new TidemarkError("TokenBudgetExceeded", "failed", message);
    }
  }

  add(usage: Parameters<TokenAccount["add"]>[0]): void {
    this.spender.report({ usage });
    for (const tokens of Object.values(usage)) this.#unstored += tokens;
  }

  addEstimate(tokens: number): void {
    this.#unstored += tokens;
  }

  settle(): Promise<void> {
    return this.#store().catch(() => {});
  }

  #keys(): string[] {
    return [this.spender.owner, this.agent, this.spender.runId];
  }

  #store(): Promise<void> {
    const write = async (): Promise<void> => {
      const tokens = this.#unstored;
      if (tokens === 0) return;
      await this.db.query(ADD, [...this.#keys(), tokens]);
      this.#unstored -= tokens;
    };
    this.#storing = this.#storing.then(write, write);
    return this.#storing;
  }
}

/** Opens the accounts of one agent's attempts. With no limit, they never touch the database. */
export function tokenAccounts(db: Queryable, agent: string, limits: TokenLimits): (spender: Spender) => TokenAccount {
  const limited = Object.values(limits).some((limit) => limit !== undefined);
  return limited ? (spender) => new BudgetedAccount(db, agent, limits, spender) : unlimitedAccount;
}
