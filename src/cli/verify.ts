import { type Command, Option } from "commander";
import { formatBytes } from "../platform/format-bytes.js";
import { type MaintenanceFlags, maintain } from "./maintenance.js";
import { withDataFlags } from "./options.js";
import { plural, printJson } from "./terminal.js";

async function verify({ deep = false, ...flags }: MaintenanceFlags & { deep?: boolean }): Promise<void> {
  const report = await maintain(flags, (maintenance) => maintenance.verify(deep));
  process.exitCode = report.ok ? 0 : 1;
  if (flags.json) return printJson(report);
  if (report.warning) console.log(report.warning);
  for (const { key, fault, affected } of report.problems) {
    console.log(`${key}: ${fault}`);
    for (const { thread_id, run_id, checkpoint_id } of affected) {
      console.log(`  thread ${thread_id}, run ${run_id}, checkpoint ${checkpoint_id}`);
    }
  }
  const checked = `${deep ? "Rehashed" : "Checked the metadata of"} ${plural(report.objects, "object")}`;
  console.log(
    `${checked} (${formatBytes(report.bytes)}): ${report.ok ? "all is well" : plural(report.problem_count, "problem")}.`,
  );
}

export function verifyCommand(program: Command): void {
  withDataFlags(program.command("verify").description("check that every kept checkpoint's objects are in the store"))
    .addOption(new Option("--url <url>", "have this server do it"))
    .option("--deep", "also download and rehash every object")
    .option("--json", "print the report as JSON")
    .action(verify);
}
