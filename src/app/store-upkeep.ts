import { CodingAgent } from "../agents/coding/agent.js";
import { idleRepairs } from "../agents/coding/idle-repairs.js";
import type { RecaptureParts } from "../agents/coding/recapture.js";
import { Verifier } from "../storage/checkpoints/verifier.js";
import type { Settings } from "./config/schema.js";
import type { Runtime } from "./runtime.js";

/** Starts what finds damage in the checkpoint store, and what undoes it. */
export async function startStoreUpkeep(settings: Settings["checkpoints"], runtime: Runtime): Promise<void> {
  const { storage, agents, sandboxes, works, log, teardown } = runtime;
  const verifier = new Verifier({ storage, log });
  await verifier.configure(settings.verifyBytesPerSecond, settings.verifyIntervalSeconds);
  const partsOf = (name: string): RecaptureParts | undefined => {
    const agent = agents.get(name);
    return agent instanceof CodingAgent ? agent.mender.parts : undefined;
  };
  const repairs = works ? [idleRepairs({ db: storage.db, copies: sandboxes.copies, partsOf, log })] : [];
  for (const service of [verifier, ...repairs]) {
    teardown.add(() => service.stop());
    service.start();
  }
}
