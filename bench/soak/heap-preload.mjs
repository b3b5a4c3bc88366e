// Loaded into a replica with --import. At SIGUSR2 it collects garbage, and says over IPC what is left.
import { isMainThread } from "node:worker_threads";

if (isMainThread) {
  process.on("SIGUSR2", () => {
    globalThis.gc?.();
    process.send?.(process.memoryUsage());
  });
}
