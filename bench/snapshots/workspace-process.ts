// A process with one Workspace. A new one has no threads, compiled code or caches, so its first step is a cold one.
import { monitorEventLoopDelay } from "node:perf_hooks";
import { Workspace } from "../../src/storage/checkpoints/workspace.js";
import type { Snapshot } from "../../src/storage/snapshots/types.js";
import { timed } from "./method.js";
import { openStore } from "./stores.js";

export interface Step {
  ms: number;
  /** The process's peak resident memory so far, less what it had before its first step. */
  extraMemory: number;
  longestStallMs: number;
  ref: Snapshot;
}

const [folder = "", address = ""] = process.argv.slice(2);
const store = await openStore(JSON.parse(address));
const workspace = new Workspace(folder, { store, maxBytes: 8 * 1024 ** 3 });
const memoryBefore = process.memoryUsage.rss();

process.on("message", async ({ restore }: { restore?: Snapshot }) => {
  const stalls = monitorEventLoopDelay({ resolution: 5 });
  stalls.enable();
  let ref = restore;
  const ms = await timed(async () => {
    if (restore) await workspace.restore(restore);
    else ref = await workspace.capture();
  });
  stalls.disable();
  const extraMemory = process.resourceUsage().maxRSS * 1024 - memoryBefore;
  process.send?.({ ms, extraMemory, longestStallMs: stalls.max / 1e6, ref });
});
process.on("disconnect", () => store.close());
process.send?.("ready");
