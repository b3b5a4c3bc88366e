// An agent's limits on replies, cost and tokens. They are read from the ledger, so they hold across attempts and replicas.
import { TidemarkError } from "../../platform/errors.js";
import { type ModelAccess, type PlannedRequest, type Spending, type Spent, unlimitedAccount } from "./access.js";

interface SpendingLimits {
  maxTurns?: number | undefined;
  maxBudgetUsd?: number | undefined;
  tokensPerRun?: number | undefined;
  /** For this agent, on behalf of one user. */
  tokensPerDay?: number | undefined;
  /** For one user, over all agents. */
  tokensPerOwnerPerDay?: number | undefined;
}

export class LimitReached extends TidemarkError {
  constructor(name: "TurnLimitReached" | "CostLimitReached" | "TokenBudgetExceeded" | "PriceUnknown", message: string) {
    super(name, "failed", message);
  }
}

const GO_ON = "The work so far is kept: send another message to go on, or raise the limit.";
const RENEWAL = "It starts afresh at midnight UTC.";

export function missingPrice(model: string): string {
  return `maxBudgetUsd cannot be applied, because a price of ${model} is not known. Give all its prices under "prices" in the configuration, or remove the limit.`;
}

function checkTokens(
  limits: SpendingLimits,
  key: keyof SpendingLimits,
  used: number,
  who: string,
  advice: string,
): void {
  const limit = limits[key];
  if (limit === undefined || used < limit) return;
  throw new LimitReached(
    "TokenBudgetExceeded",
    `${who} has used ${used} tokens, and budget.${key} is ${limit}. ${advice}`,
  );
}

function checkDay(limits: SpendingLimits, spent: Spent, agent: string): void {
  checkTokens(limits, "tokensPerDay", spent.agentTokensToday, `Today the agent ${agent}`, RENEWAL);
  checkTokens(limits, "tokensPerOwnerPerDay", spent.tokensToday, "Today this user", RENEWAL);
}

function checkTurn(limits: SpendingLimits, spent: Spent, { model, reply }: PlannedRequest, { prices }: Spending): void {
  const { maxTurns = Number.POSITIVE_INFINITY, maxBudgetUsd } = limits;
  checkTokens(limits, "tokensPerRun", spent.turnTokens, "This turn", GO_ON);
  if (reply && spent.turnReplies >= maxTurns) {
    const message = `The model has replied ${spent.turnReplies} time(s) in this turn, and maxTurns is ${maxTurns}. ${GO_ON}`;
    throw new LimitReached("TurnLimitReached", message);
  }
  if (maxBudgetUsd === undefined) return;
  const unpriced = prices.of(model) ? spent.unpricedModel : model;
  if (unpriced !== null) throw new LimitReached("PriceUnknown", missingPrice(unpriced));
  if (spent.turnCost >= maxBudgetUsd) {
    const message = `This turn has cost $${spent.turnCost.toFixed(4)}, and maxBudgetUsd is ${maxBudgetUsd}. ${GO_ON}`;
    throw new LimitReached("CostLimitReached", message);
  }
}

/** With no limit, an account never reads the database. */
export function limitedAccounts(limits: SpendingLimits): ModelAccess["account"] {
  const daily = (limits.tokensPerDay ?? limits.tokensPerOwnerPerDay) !== undefined;
  const limited = Object.values(limits).some((limit) => limit !== undefined);
  return (spending, earlierRuns = []) => ({
    ...unlimitedAccount(spending),
    async admit(request) {
      // A turn's own limits stop only requests. An answer must get as far as its call, or it would be asked for again.
      if (!(request ? limited : daily)) return;
      const spent = await spending.spent(earlierRuns, daily);
      if (request) checkTurn(limits, spent, request, spending);
      checkDay(limits, spent, spending.agent);
    },
  });
}
