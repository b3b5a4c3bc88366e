import { isUtf8 } from "node:buffer";
import { once } from "node:events";
import { createWriteStream } from "node:fs";
import { rename, rm, stat } from "node:fs/promises";
import { pipeline } from "node:stream/promises";
import type { Command } from "commander";
import type { WorkspaceInfo } from "../engine/workspaces/workspaces.js";
import { ConfigurationError, messageOf, TidemarkError } from "../platform/errors.js";
import { formatBytes } from "../platform/format-bytes.js";
import type { Entry } from "../storage/snapshots/types.js";
import { encodePath } from "../storage/snapshots/url-paths.js";
import { noteIfFull } from "./lists.js";
import { type ClientFlags, clientCommand, clientFor, threadPath, wholeNumber } from "./options.js";
import { printable, printJson, printTable } from "./terminal.js";

type Flags = ClientFlags & { at: string };

interface Summary {
  checkpoint_id: string;
  run_id: string;
  kind: string;
  created_at: string;
  size?: number;
  skipped_count?: number;
  current: boolean;
  pinned: boolean;
  files_removed: boolean;
}

function workspacePath(thread: string, checkpoint: string): string {
  return `${threadPath(thread)}/checkpoints/${encodeURIComponent(checkpoint)}/workspace`;
}

function brokenDownload(error: unknown): TidemarkError {
  return new TidemarkError("DownloadFailed", "failed", `The download did not finish: ${messageOf(error)}.`);
}

async function listCheckpoints(thread: string, { url, json, limit }: Flags & { limit: number }): Promise<void> {
  const found = await clientFor(url).json<Summary[]>(`${threadPath(thread)}/checkpoints?limit=${limit}`);
  noteIfFull(found, limit);
  if (json) return printJson(found);
  const rows = found.map(({ checkpoint_id, kind, created_at, size, run_id, current, pinned, ...files }) => {
    const leftOut = files.skipped_count && `${files.skipped_count} left out`;
    const notes = [current && "current", pinned && "pinned", files.files_removed && "files removed", leftOut].filter(
      Boolean,
    );
    return [checkpoint_id, kind, created_at, size === undefined ? "" : formatBytes(size), run_id, notes.join(", ")];
  });
  printTable(["CHECKPOINT", "KIND", "CREATED", "SIZE", "RUN", ""], rows);
}

async function listFiles(thread: string, path: string, { url, json, at }: Flags): Promise<void> {
  const entries: Entry[] = [];
  for (let after: string | null = ""; after !== null; ) {
    const address = `${workspacePath(thread, at)}/tree?path=${encodePath(path)}&after=${encodePath(after)}`;
    const page: { entries: Entry[]; next: string | null } = await clientFor(url).json(address);
    entries.push(...page.entries);
    after = page.next;
  }
  if (json) return printJson(entries);
  const rows = entries.map(({ name, type, mode, size, mtime, target }) => {
    const shown = type === "directory" ? `${name}/` : type === "symlink" ? `${name} -> ${target}` : name;
    return [mode.toString(8), type === "file" ? formatBytes(size) : "", mtime, shown];
  });
  printTable(["MODE", "SIZE", "MODIFIED", "NAME"], rows);
}

async function listLeftOut(thread: string, { url, json, at }: Flags): Promise<void> {
  const { skipped, skipped_count } = await clientFor(url).json<WorkspaceInfo>(workspacePath(thread, at));
  if (json) return printJson({ skipped, skipped_count });
  if (skipped_count === 0) return console.log("Nothing was left out.");
  printTable(
    ["PATH", "REASON"],
    skipped.map(({ path, reason }) => [path, reason]),
  );
  if (skipped_count > skipped.length) console.log(`And ${skipped_count - skipped.length} more.`);
}

/** A pipe gets the bytes exactly, and a terminal gets text that cannot drive it. */
async function print(address: string, { url, json }: ClientFlags): Promise<void> {
  const response = await clientFor(url).fetch(address);
  try {
    if (json) {
      const bytes = Buffer.from(await response.arrayBuffer());
      const encoding = isUtf8(bytes) ? "utf8" : "base64";
      return printJson({ size: bytes.length, encoding, content: bytes.toString(encoding) });
    }
    const decoder = new TextDecoder();
    for await (const chunk of response.body ?? []) {
      if (process.stdout.destroyed) return;
      const output = process.stdout.isTTY ? printable(decoder.decode(chunk, { stream: true })) : chunk;
      if (!process.stdout.write(output)) await once(process.stdout, "drain").catch(() => {});
    }
  } catch (error) {
    throw brokenDownload(error);
  }
}

async function exportFiles(thread: string, file: string, flags: Flags & { bundle?: boolean }): Promise<void> {
  if (await stat(file).catch(() => undefined))
    throw new ConfigurationError(`${file} already exists, and was left as it is.`);
  const { body } = await clientFor(flags.url).fetch(
    `${workspacePath(thread, flags.at)}/${flags.bundle ? "bundle" : "archive"}`,
  );
  const unfinished = `${file}.${process.pid}.part`;
  try {
    await pipeline(body ?? [], createWriteStream(unfinished));
    await rename(unfinished, file);
  } catch (error) {
    await rm(unfinished, { force: true });
    throw brokenDownload(error);
  }
  const { size } = await stat(file);
  if (flags.json) printJson({ path: file, size });
  else console.log(`Wrote ${file} (${formatBytes(size)}).`);
}

async function setPinned(pinned: boolean, thread: string, checkpoint: string, flags: ClientFlags): Promise<void> {
  const path = `${threadPath(thread)}/checkpoints/${encodeURIComponent(checkpoint)}/pin`;
  const result = await clientFor(flags.url).json(path, { method: pinned ? "PUT" : "DELETE" });
  if (flags.json) printJson(result);
  else console.log(`${pinned ? "Pinned" : "Unpinned"} checkpoint ${checkpoint}.`);
}

export function checkpointsCommand(program: Command): void {
  const checkpoints = program.command("checkpoints").description("read a thread's checkpoints, with no sandbox");
  const reading = (usage: string, description: string): Command =>
    clientCommand(checkpoints, usage, description).option("--at <checkpoint>", "the checkpoint to read", "latest");

  reading("ls <thread> [folder]", "list a thread's checkpoints, or the entries of a folder such as .")
    .option("--limit <count>", "how many checkpoints", wholeNumber(1, 1000), 50)
    .action((thread: string, folder: string | undefined, flags: Flags & { limit: number }) =>
      folder === undefined && flags.at === "latest"
        ? listCheckpoints(thread, flags)
        : listFiles(thread, folder ?? "", flags),
    );
  reading("skipped <thread>", "list what a checkpoint left out, and why").action(listLeftOut);
  reading("cat <thread> <path>", "print a file, by its path from /workspace").action(
    (thread: string, path: string, flags: Flags) =>
      print(`${workspacePath(thread, flags.at)}/file?path=${encodePath(path)}`, flags),
  );
  reading("export <thread> <file>", "save the workspace as tar.gz")
    .option("--bundle", "save the agent's commits as a git bundle instead")
    .action(exportFiles);
  reading("diff <thread>", "print a patch of everything since the pinned commit")
    .option("--from <checkpoint>", "start from this checkpoint instead")
    .action((thread: string, flags: Flags & { from?: string }) =>
      print(
        `${workspacePath(thread, flags.at)}/patch?${new URLSearchParams(flags.from ? { from: flags.from } : {})}`,
        flags,
      ),
    );
  const verbs = { pin: "keep a checkpoint's files, whatever retention says", unpin: "let retention remove it again" };
  for (const [verb, description] of Object.entries(verbs)) {
    clientCommand(checkpoints, `${verb} <thread> <checkpoint>`, description).action(
      (thread: string, checkpoint: string, flags: ClientFlags) => setPinned(verb === "pin", thread, checkpoint, flags),
    );
  }
}
