// Anthropic's and OpenAI's list prices for their standard tiers, as of December 2026.
import type { ModelPrice, TokenPrices } from "./model-price.js";

function claude(input: number, output: number, cacheRead: number): TokenPrices {
  return { input, output, cacheRead, cacheWrite: input * 1.25, cacheWrite1h: input * 2 };
}

function gpt(input: number, output: number, cacheRead: number, cacheWrite = input * 1.25): ModelPrice {
  const longContext = {
    above: 272_000,
    input: input * 2,
    output: output * 1.5,
    cacheRead: cacheRead * 2,
    cacheWrite: cacheWrite * 2,
  };
  return { input, output, cacheRead, cacheWrite, longContext };
}

export const LIST_PRICES: ReadonlyMap<string, ModelPrice> = new Map(
  Object.entries<ModelPrice>({
    "claude-fable-5": claude(10, 50, 1),
    "claude-fable-5-1": claude(10, 50, 0.25),
    "claude-fable-5-2": claude(8, 40, 0.2),
    "claude-mythos-5": claude(10, 50, 1),
    "claude-mythos-5-1": claude(10, 50, 0.25),
    "claude-mythos-5-2": claude(8, 40, 0.2),
    "claude-opus-4": claude(15, 75, 1.5),
    "claude-opus-4-1": claude(15, 75, 1.5),
    "claude-opus-4-5": claude(5, 25, 0.5),
    "claude-opus-4-6": claude(5, 25, 0.5),
    "claude-opus-4-7": claude(5, 25, 0.5),
    "claude-opus-4-8": claude(5, 25, 0.5),
    "claude-opus-5": claude(5, 25, 0.5),
    "claude-opus-5-5": claude(4, 20, 0.2),
    "claude-opus-5-6": claude(4, 20, 0.2),
    "claude-sonnet-3-7": claude(3, 15, 0.3),
    "claude-sonnet-4": claude(3, 15, 0.3),
    "claude-sonnet-4-5": claude(3, 15, 0.3),
    "claude-sonnet-4-6": claude(3, 15, 0.3),
    "claude-sonnet-5": claude(2, 10, 0.2),
    "claude-sonnet-5-5": claude(2, 10, 0.1),
    "claude-sonnet-5-6": claude(2, 10, 0.1),
    "claude-haiku-3-5": claude(0.8, 4, 0.08),
    "claude-haiku-4-5": claude(1, 5, 0.1),
    "claude-haiku-5-5": { ...claude(0.1, 0.5, 0.01), longContext: { above: 100_000, ...claude(0.5, 2.5, 0.05) } },
    "gpt-5.5": gpt(5, 30, 0.5, 5),
    "gpt-5.6-luna": gpt(0.2, 1.2, 0.02),
    "gpt-5.6-sol": gpt(5, 30, 0.5),
    "gpt-5.6-terra": gpt(2, 12, 0.2),
    "gpt-6-astra": gpt(10, 50, 1),
    "gpt-6-luna": gpt(0.1, 0.5, 0.01),
    "gpt-6-sol": gpt(2, 10, 0.2),
    "gpt-6.1-sol": gpt(2, 10, 0.1),
    "gpt-6.1-terra": gpt(1, 5, 0.05),
    "gpt-6.2-astra": gpt(8, 40, 0.4),
    "gpt-6.2-sol": gpt(2, 10, 0.1),
    "gpt-6.3-astra": gpt(8, 40, 0.4),
  }),
);

/** In US dollars, for each search that Anthropic makes. */
export const WEB_SEARCH_PRICE = 0.01;
export const US_ONLY_FACTOR = 1.1;
