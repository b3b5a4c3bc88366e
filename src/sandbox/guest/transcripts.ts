import { closeSync, lstatSync, openSync, readdirSync, readSync, rmSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { PATHS } from "./protocol.js";
import { unlessGone } from "./unless-gone.js";

/** Where Claude Code and Codex keep their conversations, as files to which they only add lines. */
const FOLDERS = ["projects", "sessions"].map((name) => join(PATHS.state, name));
/** Enough to hold a line's id or its time. */
const ENDING_BYTES = 1024;

interface Mark {
  size: number;
  ending: Buffer;
}

function* transcriptsIn(folder: string): Generator<string> {
  for (const entry of unlessGone(() => readdirSync(folder, { withFileTypes: true })) ?? []) {
    const path = join(folder, entry.name);
    if (entry.isDirectory()) yield* transcriptsIn(path);
    else if (entry.isFile() && path.endsWith(".jsonl")) yield path;
  }
}

function markAt(path: string, size: number): Mark {
  const ending = Buffer.alloc(Math.min(size, ENDING_BYTES));
  const descriptor = openSync(path, "r");
  try {
    readSync(descriptor, ending, 0, ending.length, size - ending.length);
  } finally {
    closeSync(descriptor);
  }
  return { size, ending };
}

/** Takes the harness's conversation back to the last moment at which it was known to be whole. */
export class Transcripts {
  #marks = new Map<string, Mark | undefined>();

  constructor(private readonly folders: readonly string[] = FOLDERS) {}

  mark(): void {
    this.#marks = new Map(this.#paths().map((path) => [path, unlessGone(() => markAt(path, lstatSync(path).size))]));
  }

  /**
   * Nothing may be writing to them. A file that no longer has what was marked is a fragment, as when the harness went on
   * writing after the agent had deleted it. It goes, so that the next turn starts from a recap and not from that.
   */
  rewind(): void {
    for (const path of this.#paths()) {
      const mark = this.#marks.get(path);
      if (!mark || !unlessGone(() => markAt(path, mark.size))?.ending.equals(mark.ending)) rmSync(path);
      else if (lstatSync(path).size > mark.size) truncateSync(path, mark.size);
    }
  }

  #paths(): string[] {
    return this.folders.flatMap((folder) => [...transcriptsIn(folder)]);
  }
}
