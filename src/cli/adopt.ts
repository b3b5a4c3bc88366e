import type { Command } from "commander";
import type { Tally } from "../client/wire/storage.js";
import { formatBytes } from "../platform/format-bytes.js";
import { withBackend } from "./maintenance.js";
import { type DataFlags, withDataFlags } from "./options.js";
import { plural } from "./terminal.js";

function adopt({ force = false, ...flags }: DataFlags & { force?: boolean }): Promise<void> {
  return withBackend(flags, async ({ storage, binding, maintenance }) => {
    await storage.store.open();
    await binding.adopt(force);
    const { deleted, orphans, waiting, delete_after_seconds: delay } = await maintenance.collect(true);
    const total = (field: keyof Tally): number => deleted[field] + orphans[field] + waiting[field];
    const when = delay > 0 ? `After ${plural(delay, "second")} (checkpoints.deleteAfterSeconds), a` : "A";
    console.log(
      `${storage.store.location} now belongs to this database. ${when} server or \`gc\` will delete what it does not need: ` +
        `${plural(total("objects"), "object")} (${formatBytes(total("bytes"))}). Run \`tidemark verify\` first.`,
    );
  });
}

export function adoptCommand(program: Command): void {
  const description = "bind the checkpoint store to this database, after restoring or moving either";
  withDataFlags(program.command("adopt").description(description))
    .option("--force", "take a store from an unrelated database, whose checkpoints will then be deleted")
    .action(adopt);
}
