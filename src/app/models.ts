import type { Settings } from "../config/schema.js";
import type { BudgetConfig } from "../config/sections/models.js";
import type { Queryable } from "../db/database.js";
import type { Log } from "../lifecycle/log.js";
import { DEFAULT_ACCESS, type GatewayRules, type ModelAccess } from "../models/access.js";
import { tokenAccounts } from "../models/budgets.js";

/** The terms of one agent or manager. Whatever has no `gateway` or `budget` gets the defaults. */
export function modelAccessFor(
  name: string,
  agent: { type?: string; gateway?: GatewayRules; budget?: BudgetConfig },
  settings: Pick<Settings, "budget">,
  { db, log }: { db: Queryable; log: Log },
): ModelAccess {
  const account = tokenAccounts(db, name, { ...agent.budget, ...settings.budget });
  return { rules: agent.gateway ?? DEFAULT_ACCESS.rules, log, account };
}
