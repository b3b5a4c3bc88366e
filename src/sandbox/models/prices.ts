import { releaseOf, withoutWindow } from "./claude-ids.js";
import { LIST_PRICES, US_ONLY_FACTOR, WEB_SEARCH_PRICE } from "./list-prices.js";
import type { ModelPrice } from "./model-price.js";
import { type ModelUse, promptTokens } from "./tokens.js";

/** The vendor's own undated name for a model, from any provider's id. */
function plainName(id: string): string {
  const release = releaseOf(id);
  if (release) return `claude-${release.family}-${String(release.version).replace(".", "-")}`;
  return id.replace(/^openai[/.]/, "").replace(/-\d{4}-\d\d-\d\d$/, "");
}

/** The name under which a use is listed and priced. */
export function withTier(model: string, tier: string | undefined): string {
  return tier ? `${model}:${tier}` : model;
}

/** The built-in prices, and over them the configuration's. */
export class Prices {
  readonly #configured: Map<string, ModelPrice | string>;

  /** A string names another model, whose price is meant. */
  constructor(configured: Record<string, ModelPrice | string> = {}) {
    this.#configured = new Map(Object.entries(configured).map(([id, price]) => [withoutWindow(id), price]));
  }

  of(model: string, tier?: string): ModelPrice | undefined {
    const found = this.#find(withoutWindow(model), tier);
    const price = typeof found === "string" ? this.#find(found, undefined) : found;
    return typeof price === "string" ? undefined : price;
  }

  /** In US dollars, or `null` if a price is missing. */
  costOf(use: ModelUse): number | null {
    const { model, servedBy, tier, webSearches = 0 } = use;
    const price = [model, servedBy].map((id) => (id ? this.of(id, tier) : undefined)).find(Boolean);
    const long = price?.longContext;
    const rates = long && promptTokens(use) > long.above ? long : price;
    const hourWrites = Math.min(use.hourWrites ?? 0, use.cache_creation_input_tokens);
    const items: [tokens: number, rate: number | undefined][] = [
      [use.input_tokens, rates?.input],
      [use.output_tokens, rates?.output],
      [use.cache_read_input_tokens, rates?.cacheRead],
      [use.cache_creation_input_tokens - hourWrites, rates?.cacheWrite],
      [hourWrites, rates?.cacheWrite1h],
    ];
    if (items.some(([tokens, rate]) => tokens > 0 && rate === undefined)) return null;
    const forTokens = items.reduce((sum, [tokens, rate = 0]) => sum + tokens * rate, 0) / 1e6;
    return forTokens * (use.usOnly ? US_ONLY_FACTOR : 1) + webSearches * WEB_SEARCH_PRICE;
  }

  #find(id: string, tier: string | undefined): ModelPrice | string | undefined {
    const plain = withTier(plainName(id), tier);
    return this.#configured.get(withTier(id, tier)) ?? this.#configured.get(plain) ?? LIST_PRICES.get(plain);
  }
}
