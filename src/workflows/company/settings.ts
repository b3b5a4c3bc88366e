// Company's settings. The API and the managers' tools take products, tasks and routines with these same fields.

import { z } from "zod";
import { productFields, productId, routineFields } from "../../client/wire/company.js";
import { section } from "../../platform/config/suggestions.js";
import type { ClaudeModel } from "../../sandbox/models/claude.js";
import { type BudgetConfig, budget, claudeModel } from "../../sandbox/models/settings.js";

export interface RoutineConfig {
  /** Unique within its product. */
  name: string;
  /** An agent's or a graph's name, an assistant's id, `product-manager-internal` or `os-manager-internal`. */
  executor: string;
  /** The message that each run starts with. */
  instructions: string;
  /** A cron schedule. With none, the routine runs only when it is triggered. */
  cron?: string | null;
  /** An IANA name. The default is UTC. */
  timezone?: string | null;
  paused?: boolean;
}

export interface ProductConfig {
  id: string;
  /** The default is the id. */
  name?: string;
  purpose?: string;
  /** The coding agent that works on its tasks. */
  executor?: string | null;
  routines?: RoutineConfig[];
}

export interface CompanyConfig {
  /** The default is true, once there is a `company` section. */
  enabled?: boolean;
  /** The managers' model. */
  model?: ClaudeModel | string;
  /** For each manager. */
  budget?: BudgetConfig;
  /** How many times the model may reply in one of a manager's runs. The default is 30. */
  maxSteps?: number;
  /** How long one attempt at a manager's run may take. The default is 900. */
  timeoutSeconds?: number;
  products?: ProductConfig[];
}

function distinct<Key extends string>(key: Key): (items: Record<Key, string>[], context: z.RefinementCtx) => void {
  return (items, context) => {
    const values = items.map((item) => item[key]);
    for (const [index, value] of values.entries()) {
      if (values.indexOf(value) === index) continue;
      context.addIssue({ code: "custom", path: [index, key], message: `${JSON.stringify(value)} is given twice.` });
    }
  };
}

const routine = section({
  ...routineFields,
  cron: routineFields.cron.default(null),
  timezone: routineFields.timezone.default(null),
  paused: z.boolean().default(false),
});

const product = section({
  id: productId,
  name: productFields.name.optional(),
  purpose: productFields.purpose.default(""),
  executor: productFields.executor.default(null),
  routines: z.array(routine).max(1000).superRefine(distinct("name")).default([]),
});

const settings = section({
  enabled: z.boolean().default(true),
  model: claudeModel.prefault({}),
  budget,
  maxSteps: z.int().min(1).max(200).default(30),
  timeoutSeconds: z.number().positive().max(86_400).default(900),
  products: z.array(product).max(1000).superRefine(distinct("id")).default([]),
});

export const company = z
  .preprocess((value) => (typeof value === "boolean" ? { enabled: value } : value), settings)
  .prefault(false);

export type CompanySettings = z.output<typeof settings>;
