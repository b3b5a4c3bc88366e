import { type Command, Option } from "commander";
import type { Tally } from "../client/wire/storage.js";
import { formatBytes } from "../platform/format-bytes.js";
import { type MaintenanceFlags, maintain } from "./maintenance.js";
import { withDataFlags } from "./options.js";
import { plural, printJson } from "./terminal.js";

async function gc({ dryRun = false, ...flags }: MaintenanceFlags & { dryRun?: boolean }): Promise<void> {
  const report = await maintain(flags, (maintenance) => maintenance.collect(dryRun));
  if (report.hold) process.exitCode = 1;
  if (flags.json) return printJson(report);
  const amount = ({ objects, bytes }: Tally, noun: string): string =>
    `${plural(objects, noun)} (${formatBytes(bytes)})`;
  const { deleted, orphans, waiting, kept, hold } = report;
  if (hold) console.log(hold.message);
  console.log(
    `${dryRun ? "Would delete" : "Deleted"} ${amount(deleted, "unused object")} and ${amount(orphans, "orphan")}.`,
  );
  const awaited = hold ? "`tidemark adopt`" : `checkpoints.deleteAfterSeconds (${report.delete_after_seconds})`;
  if (waiting.objects > 0) console.log(`Waiting for ${awaited}: ${amount(waiting, "object")}.`);
  console.log(`In use: ${amount(kept, "object")}.`);
}

export function gcCommand(program: Command): void {
  withDataFlags(program.command("gc").description("delete the stored objects that no checkpoint needs"))
    .addOption(new Option("--url <url>", "have this server do it"))
    .option("--dry-run", "only say what would be deleted")
    .option("--json", "print the report as JSON")
    .action(gc);
}
