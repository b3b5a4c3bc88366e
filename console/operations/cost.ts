import type { RunUsage } from "../../src/client/wire/usage";
import { dollars } from "../ui/format";

type Priced = Pick<RunUsage, "priced_cost_usd" | "unpriced_tokens"> & { cost_usd?: number | null };

/** What several parts cost together. One unknown price makes the whole unknown. */
export function totalCost(parts: Priced[]): string {
  const priced = parts.reduce((sum, part) => sum + (part.cost_usd ?? part.priced_cost_usd ?? 0), 0);
  if (!parts.some((part) => part.unpriced_tokens)) return dollars(priced);
  return priced > 0 ? `Unknown, over ${dollars(priced)}` : "Unknown";
}
