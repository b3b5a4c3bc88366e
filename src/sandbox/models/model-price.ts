import { z } from "zod";
import { section } from "../../platform/config/suggestions.js";
import { count } from "../../platform/config/values.js";
import { type Written, writtenAs } from "../../platform/config/written.js";

const dollars = z
  .number({ error: "must be a number of dollars for a million tokens, written without quotes." })
  .min(0)
  .max(1_000_000);

const tokenPrices = section({
  input: dollars,
  output: dollars,
  cacheRead: dollars.optional(),
  cacheWrite: dollars.optional(),
  /** For what Anthropic keeps in its cache for an hour. */
  cacheWrite1h: dollars.optional(),
});

const priceSection = section({
  ...tokenPrices.shape,
  /** The prices of a whole request whose input, cached or not, is over `above` tokens. */
  longContext: section({ above: count, ...tokenPrices.shape }).optional(),
});

/** In US dollars for a million tokens. A request that uses a kind of token with no price has an unknown cost. */
export interface TokenPrices extends Written<typeof tokenPrices> {}
export interface ModelPrice extends TokenPrices, Written<typeof priceSection> {}

export const modelPrice = writtenAs<ModelPrice>(priceSection);
