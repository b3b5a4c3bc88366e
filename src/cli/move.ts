import { type Command, Option } from "commander";
import type { Destination } from "../app/move.js";
import { ConfigurationError } from "../platform/errors.js";
import { formatBytes } from "../platform/format-bytes.js";
import { withBackend } from "./maintenance.js";
import { type DataFlags, withDataFlags } from "./options.js";
import { plural } from "./terminal.js";

async function move({ toDatabase, toStore, copyOnly, ...flags }: DataFlags & Destination): Promise<void> {
  if (!toDatabase && !toStore) throw new ConfigurationError("Say where to: --to-database, --to-store or both.");
  const { moveData } = await import("../app/move.js");
  const { rows, copied, keptStore } = await withBackend(flags, (backend, teardown) =>
    moveData(backend, { toDatabase, toStore, copyOnly }, teardown),
  );
  if (copied) {
    const { objects, bytes, skipped } = copied;
    console.log(`Copied ${plural(objects, "object")} (${formatBytes(bytes)}), and ${skipped} were there already.`);
  }
  if (rows !== undefined) console.log(`Copied ${plural(rows, "row")}.`);
  const newFlags = [toDatabase && "--database-url", toStore && !keptStore && "--checkpoint-store"]
    .filter(Boolean)
    .join(" and ");
  const left = keptStore ? "Keep the store. The old database" : toDatabase ? "The old data" : "The old store";
  console.log(
    copyOnly
      ? "To finish, stop the servers and run this again without --copy-only."
      : `Start the servers with the new ${newFlags}. ${left} is still there, for you to delete.`,
  );
}

export function moveCommand(program: Command): void {
  withDataFlags(program.command("move").description("copy a stopped server's data to PostgreSQL, or to another store"))
    .option("--to-database <url>", "an empty PostgreSQL, to replace the embedded database")
    .option("--to-store <url>", "an empty store: file:///folder, postgres://... or s3://bucket/prefix")
    .addOption(
      new Option("--copy-only", "only copy objects, which is safe beside running servers").conflicts("toDatabase"),
    )
    .action(move);
}
