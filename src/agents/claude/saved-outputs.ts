// Claude Code saves a long output, up to 64 MB of it, beside its transcript, and shows the model how it begins.
import { text } from "node:stream/consumers";
import { PATHS } from "../../sandbox/guest/protocol.js";
import { startScript } from "../../sandbox/scripts.js";
import type { Turn } from "../coding/harness.js";

const MAX_SAVED_BYTES = 256 * 1024 ** 2;
const REMOVED = "This output was removed to make room for later ones. Run the command again if you need it.";

const TRIM = `
  total=0
  ls -t "$1"/projects/*/*/tool-results/* | while read -r file; do
    test -f "$file" && size=$(wc -c < "$file") || continue
    if test "$size" -le 1024 || test $((total + size)) -le "$2"; then total=$((total + size)); continue; fi
    rm "$file" && echo "$3" > "$file" && echo
  done | wc -l`;

export function isSaved(result: string): boolean {
  return result.startsWith("<persisted-output>");
}

/** Puts a note in the place of the oldest, so that they never crowd the transcript out of a checkpoint. */
export async function trimSavedOutputs({ sandbox, conversation }: Turn): Promise<void> {
  const { stdio } = startScript(sandbox, TRIM, [PATHS.state, String(MAX_SAVED_BYTES), REMOVED]);
  const removed = Number(await text(stdio));
  if (removed > 0) {
    await conversation.notice(
      `Claude Code's copies of long outputs are over 256 MiB, so the oldest ${removed} were removed.`,
    );
  }
}
