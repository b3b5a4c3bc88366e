import { abortable } from "../platform/lifecycle/latch.js";
import type { Snapshot } from "../storage/snapshots/types.js";
import type { Sandbox } from "./sandbox.js";
import type { WorkingCopy } from "./working-copies.js";

const BYTES_PER_ENTRY = 2048;
const PATIENCE_MS = 30_000;

/**
 * The size of a copy whose turn has been committed, which is at least that of its checkpoint. The thread's next turn
 * does not wait for the answer: the last one stands in for it, and that turn measures again.
 */
export async function sizeOfCopy(sandbox: Sandbox, copy: WorkingCopy, snapshots: Snapshot[]): Promise<number> {
  const captured = snapshots.reduce((sum, { bytes, entries }) => sum + bytes + entries * BYTES_PER_ENTRY, 0);
  const measuring = abortable(abortable(sandbox.measure(), copy.wanted), AbortSignal.timeout(PATIENCE_MS));
  return Math.max(captured, (await measuring.catch(() => undefined)) ?? copy.bytes);
}
