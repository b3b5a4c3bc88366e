// What models cost, where the built-in list prices are missing or are not the ones that apply.

import { z } from "zod";
import { either } from "../../platform/config/values.js";
import { modelPrice } from "./model-price.js";
import { Prices } from "./prices.js";
import { modelId } from "./settings.js";

export const prices = z
  .record(
    modelId,
    either((value) => (typeof value === "string" ? modelId : modelPrice)),
  )
  .superRefine((configured, context) => {
    const known = new Prices(configured);
    for (const [id, other] of Object.entries(configured)) {
      if (typeof other !== "string" || known.of(id)) continue;
      context.addIssue({ code: "custom", path: [id], message: `${other} has no prices of its own to share.` });
    }
  })
  .default({});
