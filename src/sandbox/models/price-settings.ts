// What models cost, where the built-in list prices are missing or are not the ones that apply.

import { z } from "zod";
import { section } from "../../platform/config/suggestions.js";
import { count, either } from "../../platform/config/values.js";
import type { ModelPrice } from "./list-prices.js";
import { Prices } from "./prices.js";
import { modelId } from "./settings.js";

/** By a model's id: its prices, or the id of another model that costs the same. */
export type PricesConfig = Record<string, ModelPrice | string>;

const dollars = z
  .number({ error: "must be a number of dollars for a million tokens, written without quotes." })
  .min(0)
  .max(1_000_000);

const tokenPrices = {
  input: dollars,
  output: dollars,
  cacheRead: dollars.optional(),
  cacheWrite: dollars.optional(),
  cacheWrite1h: dollars.optional(),
};

const modelPrice = section({ ...tokenPrices, longContext: section({ above: count, ...tokenPrices }).optional() });

export const prices = z
  .record(
    modelId,
    either<ModelPrice | string>((value) => (typeof value === "string" ? modelId : modelPrice)),
  )
  .superRefine((configured, context) => {
    const known = new Prices(configured);
    for (const [id, other] of Object.entries(configured)) {
      if (typeof other !== "string" || known.of(id)) continue;
      context.addIssue({ code: "custom", path: [id], message: `${other} has no prices of its own to share.` });
    }
  })
  .default({});
