// A harness's transcript only grows, by twice the size of each PDF that is read, and has to fit in every checkpoint.
import { PATHS } from "../../../sandbox/guest/protocol.js";
import { ConversationRefused } from "../../../sandbox/models/refusals.js";
import { tryScript } from "../../../sandbox/scripts.js";
import type { Turn } from "../harness.js";

/** Half of what a checkpoint holds of the harness's state, which leaves the other half for one more turn. */
const MAX_HISTORY_BYTES = 512 * 1024 ** 2;
const CLEAR = `find "$1" -type f \\( -name '*.jsonl' -o -path '*/tool-results/*' \\) -delete`;

/** Refuses a history that has grown too large, so that the turn starts a new one from a recap, and then deletes it. */
export async function leaveOutgrownHistory({ attempt, sandbox, native }: Turn): Promise<void> {
  const bytes = attempt.base?.checkpoint.snapshots?.state.bytes ?? 0;
  if (bytes <= MAX_HISTORY_BYTES || attempt.run.continuing || attempt.run.request.command) return;
  if (native) throw new ConversationRefused("HarnessFailed", "The harness's transcript is over 512 MiB.", true);
  await tryScript(sandbox, CLEAR, [PATHS.state]);
}
