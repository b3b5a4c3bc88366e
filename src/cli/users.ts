import type { Command } from "commander";
import { type ClientFlags, clientCommand, clientFor } from "./options.js";
import { plural, printable, printJson, printTable } from "./terminal.js";

async function list({ url, json }: ClientFlags): Promise<void> {
  const users = await clientFor(url).users.list();
  if (json) return printJson(users);
  if (users.length === 0) return console.log("Nobody has a key, a thread or a cron yet.");
  const rows = users.map(({ user, keys, threads, crons, revoked_at, revoked_by, reason }) => [
    user,
    keys.join(", "),
    String(threads),
    String(crons),
    revoked_at ? `${revoked_at} by ${revoked_by}${reason ? `: ${reason}` : ""}` : "",
  ]);
  printTable(["USER", "KEYS", "THREADS", "CRONS", "REVOKED"], rows);
}

async function revoke(user: string, { url, json, reason }: ClientFlags & { reason?: string }): Promise<void> {
  const client = clientFor(url);
  const known = (await client.users.list()).some((each) => each.user === user);
  const done = await client.users.revoke(user, reason);
  if (!known)
    console.error(printable(`${user} has no key, thread or cron here. Check the spelling: tidemark users ls`));
  if (json) return printJson(done);
  const [runs, crons] = [plural(done.stopped_runs, "run"), plural(done.paused_crons, "cron")];
  console.log(printable(`Revoked ${user}. Stopped ${runs}, with the work kept, and paused ${crons}.`));
}

async function restore(user: string, { url, json }: ClientFlags): Promise<void> {
  const done = await clientFor(url).users.restore(user);
  if (json) return printJson(done);
  console.log(printable(`No revocation stands against ${user}. Resumed ${plural(done.resumed_crons, "cron")}.`));
}

export function usersCommand(program: Command): void {
  const users = program.command("users").description("list the server's users, and revoke or restore their access");
  clientCommand(users, "ls", "list those who have a key, a thread, a cron or a revocation").action(list);
  clientCommand(users, "revoke <user>", "refuse a user, stop their runs and pause their crons and routines")
    .option("--reason <text>", "shown to operators, and kept in the audit log")
    .action(revoke);
  clientCommand(users, "restore <user>", "let them in again, and resume the crons that were paused").action(restore);
}
