// The operator's commands: pause, resume and audit.
import { once } from "node:events";
import type { Command } from "commander";
import type { AuditEntry } from "../engine/access/audit.js";
import type { Pause } from "../engine/queue/pauses.js";
import { type ClientFlags, clientCommand, clientFor, urlFlag } from "./options.js";
import { printJson, printTable } from "./terminal.js";

const AUDIT_PAGE = 1000;

async function setPause(
  method: "PUT" | "DELETE",
  agent: string | undefined,
  { url, json, reason }: ClientFlags & { reason?: string },
): Promise<void> {
  const path = agent === undefined ? "/pauses/queue" : `/pauses/agents/${encodeURIComponent(agent)}`;
  const pauses = await clientFor(url).json<Pause[]>(path, { method, json: { reason } });
  if (json) return printJson(pauses);
  if (pauses.length === 0) return console.log("Nothing is paused.");
  const rows = pauses.map((pause) => [
    pause.agent ?? "(the whole queue)",
    pause.paused_by,
    String(pause.paused_at),
    pause.reason ?? "",
  ]);
  printTable(["PAUSED", "BY", "SINCE", "REASON"], rows);
}

async function exportAudit({ url, ...filters }: Record<string, string>): Promise<void> {
  const client = clientFor(url);
  const query = new URLSearchParams({ ...filters, limit: String(AUDIT_PAGE) });
  for (;;) {
    const entries = await client.json<AuditEntry[]>(`/audit?${query}`);
    const lines = entries.map((entry) => `${JSON.stringify(entry)}\n`).join("");
    if (!process.stdout.write(lines)) await once(process.stdout, "drain").catch(() => {});
    if (entries.length < AUDIT_PAGE || process.stdout.destroyed) return;
    query.set("after", String(entries.at(-1)?.entry_id));
  }
}

export function operatorCommands(program: Command): void {
  clientCommand(program, "pause [agent]", "keep an agent's runs, or all runs, from starting")
    .option("--reason <text>", "shown to whoever asks why")
    .action((agent, flags) => setPause("PUT", agent, flags));
  clientCommand(program, "resume [agent]", "lift the pause of an agent, or of the whole queue").action((agent, flags) =>
    setPause("DELETE", agent, flags),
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
