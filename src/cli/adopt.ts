import type { Command } from "commander";
import { withBackend } from "./maintenance.js";
import { type DataFlags, withDataFlags } from "./options.js";

function adopt(flags: DataFlags): Promise<void> {
  return withBackend(flags, async ({ storage, binding }) => {
    await storage.store.open();
    await binding.adopt();
    console.log(
      `${storage.store.location} now belongs to this database, whose sweeps will delete every object that it does ` +
        "not know. Run `tidemark verify` and `tidemark gc --dry-run` before you start a server.",
    );
  });
}

export function adoptCommand(program: Command): void {
  const description = "bind the checkpoint store to this database, after restoring or moving either";
  withDataFlags(program.command("adopt").description(description)).action(adopt);
}
