import { type Command, Option } from "commander";
import type { Totals } from "../client/wire/usage.js";
import { GROUPINGS, type Grouping } from "../client/wire/usage-terms.js";
import { type ClientFlags, clientCommand, clientFor } from "./options.js";
import { printJson, printTable } from "./terminal.js";

interface UsageFlags extends ClientFlags {
  groupBy: Grouping;
  since?: string;
  until?: string;
  user?: string;
}

function figures(rows: Totals[]): string[] {
  const sum = (name: keyof Totals): number => rows.reduce((total, row) => total + (row[name] ?? 0), 0);
  const counts = (
    ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens"] as const
  ).map((name) => sum(name).toLocaleString("en-US"));
  const priced = `$${sum("priced_cost_usd").toFixed(4)}`;
  if (rows.every(({ cost_usd }) => cost_usd !== null)) return [...counts, priced];
  return [...counts, sum("priced_cost_usd") > 0 ? `unknown, over ${priced}` : "unknown"];
}

async function showUsage({ url, json, groupBy, ...filters }: UsageFlags): Promise<void> {
  const rows = await clientFor(url).usage.grouped({ group_by: groupBy, ...filters });
  if (json) return printJson(rows);
  if (rows.length === 0) return console.log("No tokens were used.");
  const lines = rows.map((row) => [row[groupBy] ?? `(no ${groupBy})`, ...figures([row])]);
  if (rows.length > 1) lines.push(["(all)", ...figures(rows)]);
  printTable([groupBy.toUpperCase(), "INPUT", "CACHE READ", "CACHE WRITE", "OUTPUT", "COST"], lines);
  if (rows.some(({ cost_usd }) => cost_usd === null)) {
    console.log(
      '\nSome tokens had no price. --group-by model shows whose, and "prices" in the configuration sets one.',
    );
  }
}

export function usageCommand(program: Command): void {
  clientCommand(program, "usage", "show tokens and cost: your own, or everyone's for an operator")
    .addOption(new Option("--group-by <what>", "one row for each").choices(GROUPINGS).default("user"))
    .option("--since <time>", "only from this day or time on")
    .option("--until <time>", "only before this day or time")
    .option("--user <name>", "only what this user has spent")
    .action(showUsage);
}
