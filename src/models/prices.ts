import { releaseOf } from "./claude-ids.js";
import type { TokenCounts } from "./token-meter.js";

type Price = [input: number, output: number, cacheRead: number];

/** Anthropic's list prices, in US dollars for a million tokens. */
const PRICES: Record<string, Price> = {
  "fable 5": [10, 50, 1],
  "fable 5.1": [10, 50, 0.25],
  "opus 4.5": [5, 25, 0.5],
  "opus 4.6": [5, 25, 0.5],
  "opus 4.7": [5, 25, 0.5],
  "opus 4.8": [5, 25, 0.5],
  "opus 5": [5, 25, 0.5],
  "opus 5.5": [4, 20, 0.2],
  "sonnet 4.5": [3, 15, 0.3],
  "sonnet 4.6": [3, 15, 0.3],
  "sonnet 5": [2, 10, 0.2],
  "sonnet 5.5": [2, 10, 0.1],
  "haiku 4.5": [1, 5, 0.1],
};
/** For the five-minute cache. */
const CACHE_WRITE_FACTOR = 1.25;

/** What the tokens cost at list prices, if the model's are known. */
export function costOf(model: string, tokens: TokenCounts): number | undefined {
  const release = releaseOf(model);
  const price = release && PRICES[`${release.family} ${release.version}`];
  if (!price) return undefined;
  const [input, output, cacheRead] = price;
  const written = tokens.input_tokens + tokens.cache_creation_input_tokens * CACHE_WRITE_FACTOR;
  return (written * input + tokens.output_tokens * output + tokens.cache_read_input_tokens * cacheRead) / 1e6;
}
