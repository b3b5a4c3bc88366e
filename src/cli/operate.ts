// The operator's commands: pause, resume and audit.

import { once } from "node:events";
import type { Command } from "commander";
import type { AuditFilter } from "../client/calls/operations.js";
import type { Pause } from "../client/wire/access.js";
import { type ClientFlags, clientCommand, clientFor, urlFlag } from "./options.js";
import { printJson, printTable } from "./terminal.js";

function printPauses(pauses: Pause[], { json }: ClientFlags): void {
  if (json) printJson(pauses);
  else if (pauses.length === 0) console.log("Nothing is paused.");
  else {
    const rows = pauses.map(({ agent, paused_by, paused_at, reason }) => [
      agent ?? "(the whole queue)",
      paused_by,
      paused_at,
      reason ?? "",
    ]);
    printTable(["PAUSED", "BY", "SINCE", "REASON"], rows);
  }
}

async function exportAudit({ url, ...filter }: AuditFilter & { url?: string }): Promise<void> {
  for await (const entries of clientFor(url).operations.audit(filter)) {
    const lines = entries.map((entry) => `${JSON.stringify(entry)}\n`).join("");
    if (!process.stdout.write(lines)) await once(process.stdout, "drain").catch(() => {});
    if (process.stdout.destroyed) return;
  }
}

export function operatorCommands(program: Command): void {
  clientCommand(program, "pause [agent]", "keep an agent's runs, or all runs, from starting")
    .option("--reason <text>", "shown to whoever asks why")
    .action(async (agent, flags) =>
      printPauses(await clientFor(flags.url).operations.pause(agent, flags.reason), flags),
    );
  clientCommand(program, "resume [agent]", "lift the pause of an agent, or of the whole queue").action(
    async (agent, flags) => printPauses(await clientFor(flags.url).operations.resume(agent), flags),
  );
  program
    .command("audit")
    .description("export the audit log as JSON lines, oldest first")
    .addOption(urlFlag())
    .option("--since <time>", "only from this day or time on")
    .option("--after <id>", "only after this entry_id")
    .option("--action <name>", "only this action, such as thread.delete")
    .option("--user <name>", "only what this user did")
    .action(exportAudit);
}
