import { fork } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { ROOT } from "../../scripts/commands.mjs";
import type { Snapshot } from "../../src/storage/snapshots/types.js";
import { flushDisk, type Method } from "./method.js";
import { type StoreAddress, storedBytes } from "./stores.js";
import type { Step } from "./workspace-process.js";

export interface WorkspaceProcess {
  /** Restores the given snapshot, or captures. */
  step(restore?: Snapshot): Promise<Step>;
  close(): Promise<void>;
}

export async function startWorkspace(folder: string, address: StoreAddress): Promise<WorkspaceProcess> {
  const program = join(ROOT, "bench/snapshots/workspace-process.ts");
  const child = fork(join(ROOT, "node_modules/.bin/jiti"), [program, folder, JSON.stringify(address)]);
  const exit = once(child, "exit");
  const reply = async () => {
    const [message] = await Promise.race([once(child, "message"), exit.then(() => [])]);
    if (!message) throw new Error("The workspace process ended early.");
    return message;
  };
  await reply();
  return {
    step(restore) {
      child.send({ restore });
      return reply();
    },
    async close() {
      child.disconnect();
      await exit;
    },
  };
}

/** One capture or restore in a new process. */
export async function coldStep(folder: string, address: StoreAddress, restore?: Snapshot): Promise<Step> {
  const workspace = await startWorkspace(folder, address);
  await flushDisk();
  const step = await workspace.step(restore);
  await workspace.close();
  return step;
}

/** The library, with a new empty store for each session. */
export function tidemark(name: string, newStore: (scratch: string) => Promise<StoreAddress>): Method {
  return {
    name,
    async open(folder, scratch) {
      const address = await newStore(scratch);
      const workspace = await startWorkspace(folder, address);
      let last: Step | undefined;
      return {
        async capture() {
          last = await workspace.step();
          return last.ms;
        },
        restore: async (target) => (await coldStep(target, address, last?.ref)).ms,
        storedBytes: () => storedBytes(address),
        close: workspace.close,
      };
    },
  };
}
