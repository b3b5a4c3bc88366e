import type { Command } from "commander";
import { clientFor, urlFlag } from "./options.js";
import { printJson } from "./terminal.js";

interface Flags {
  url?: string;
  json?: boolean;
}

async function setPinned(pinned: boolean, thread: string, checkpoint: string, flags: Flags): Promise<void> {
  const path = `/threads/${encodeURIComponent(thread)}/checkpoints/${encodeURIComponent(checkpoint)}/pin`;
  const result = await clientFor(flags.url).json(path, { method: pinned ? "PUT" : "DELETE" });
  if (flags.json) printJson(result);
  else console.log(`${pinned ? "Pinned" : "Unpinned"} checkpoint ${checkpoint}.`);
}

export function checkpointsCommand(program: Command): void {
  const checkpoints = program.command("checkpoints").description("look after a thread's checkpoints");
  const verbs = { pin: "keep a checkpoint's files, whatever retention says", unpin: "let retention remove it again" };
  for (const [verb, description] of Object.entries(verbs)) {
    checkpoints
      .command(verb)
      .description(description)
      .argument("<thread>", "the thread's id")
      .argument("<checkpoint>", "the checkpoint's id, which a run gives as checkpoint_id")
      .addOption(urlFlag())
      .option("--json", "print the result as JSON")
      .action((thread: string, checkpoint: string, flags: Flags) =>
        setPinned(verb === "pin", thread, checkpoint, flags),
      );
  }
}
