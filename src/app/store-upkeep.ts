import { CodingExecutor } from "../agents/coding/agent.js";
import { idleRepairs } from "../agents/coding/idle-repairs.js";
import type { RecaptureParts } from "../agents/coding/recapture.js";
import { Verifier } from "../storage/checkpoints/verifier.js";
import type { Settings } from "./config/schema.js";
import type { Runtime } from "./runtime.js";

/** Starts what finds damage in the checkpoint store, and what undoes it. */
export async function startStoreUpkeep(settings: Settings["checkpoints"], runtime: Runtime): Promise<void> {
  const { storage, executors, sandboxes, works, log, teardown } = runtime;
  const verifier = new Verifier({ storage, log });
  await verifier.configure(settings.verifyBytesPerSecond, settings.verifyIntervalSeconds);
  const partsOf = (agent: string): RecaptureParts | undefined => {
    const executor = executors.get(agent);
    return executor instanceof CodingExecutor ? executor.mender.parts : undefined;
  };
  const repairs = works ? [idleRepairs({ db: storage.db, copies: sandboxes.copies, partsOf, log })] : [];
  for (const service of [verifier, ...repairs]) {
    teardown.add(() => service.stop());
    service.start();
  }
}
