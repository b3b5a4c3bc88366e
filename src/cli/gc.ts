import { type Command, Option } from "commander";
import type { Tally } from "../checkpoints/collector.js";
import { formatBytes } from "../format-bytes.js";
import { type MaintenanceFlags, maintain } from "./maintenance.js";
import { withDataFlags } from "./options.js";
import { plural, printJson } from "./terminal.js";

async function gc({ dryRun = false, ...flags }: MaintenanceFlags & { dryRun?: boolean }): Promise<void> {
  const report = await maintain(flags, (maintenance) => maintenance.collect(dryRun));
  if (flags.json) return printJson(report);
  const amount = ({ objects, bytes }: Tally, noun: string): string =>
    `${plural(objects, noun)} (${formatBytes(bytes)})`;
  const { deleted, orphans, waiting, kept } = report;
  console.log(
    `${dryRun ? "Would delete" : "Deleted"} ${amount(deleted, "unused object")} and ${amount(orphans, "orphan")}.`,
  );
  if (waiting.objects > 0) console.log(`Waiting for checkpoints.deleteAfterSeconds: ${amount(waiting, "object")}.`);
  console.log(`In use: ${amount(kept, "object")}.`);
}

export function gcCommand(program: Command): void {
  withDataFlags(program.command("gc").description("delete the stored objects that no checkpoint needs"))
    .addOption(new Option("--url <url>", "have this server do it"))
    .option("--dry-run", "only say what would be deleted")
    .option("--json", "print the report as JSON")
    .action(gc);
}
