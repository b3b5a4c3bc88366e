import { ConfigurationError } from "../platform/errors.js";
import type { Log } from "../platform/lifecycle/log.js";
import { DEFAULT_ACCESS, type GatewayRules, type ModelAccess } from "../sandbox/models/access.js";
import { limitedAccounts, missingPrice } from "../sandbox/models/budgets.js";
import { spellModel } from "../sandbox/models/claude-ids.js";
import { Prices } from "../sandbox/models/prices.js";
import type { BudgetConfig, ClaudeModel } from "../sandbox/models/settings.js";
import type { Settings } from "./config/schema.js";

interface ModelTerms {
  type?: string;
  model?: Pick<ClaudeModel, "id" | "provider" | "region">;
  gateway?: GatewayRules;
  budget?: BudgetConfig;
  maxTurns?: number;
  maxBudgetUsd?: number;
}

/** The default models have prices. */
function requirePrices(name: string, { model = {}, gateway }: ModelTerms, prices: Prices): void {
  const { id, provider = "anthropic", region } = model;
  const unpriced = [id ?? [], gateway?.allowModels ?? []]
    .flat()
    .find((each) => !prices.of(spellModel(each, provider, region)));
  if (unpriced) throw new ConfigurationError(`agents.${name}: ${missingPrice(unpriced)}`);
}

/** The terms of one agent or manager. Whatever has no `gateway` or `budget` gets the defaults. */
export function modelAccessFor(
  name: string,
  agent: ModelTerms,
  settings: Pick<Settings, "budget" | "prices">,
  log: Log,
): ModelAccess {
  const { maxTurns, maxBudgetUsd } = agent;
  if (maxBudgetUsd !== undefined) requirePrices(name, agent, new Prices(settings.prices));
  const account = limitedAccounts({ maxTurns, maxBudgetUsd, ...agent.budget, ...settings.budget });
  return { rules: agent.gateway ?? DEFAULT_ACCESS.rules, log, account };
}
