import { CodingAgent } from "../agents/coding/agent.js";
import { idleRepairs } from "../agents/coding/repair/idle-repairs.js";
import type { RecaptureParts } from "../agents/coding/repair/recapture.js";
import type { Agent } from "../engine/runs/agent.js";
import type { WorkingCopies } from "../sandbox/working-copies.js";
import type { Storage } from "../storage/checkpoints/packs.js";
import { Verifier } from "../storage/checkpoints/verifier.js";
import type { Settings } from "./config/schema.js";
import type { Host } from "./runtime.js";

/** Starts what finds damage in the checkpoint store, and what undoes it. */
export async function startStoreUpkeep(
  settings: Settings["checkpoints"],
  { storage, agents, copies }: { storage: Storage; agents: ReadonlyMap<string, Agent>; copies: WorkingCopies },
  { works, log, teardown }: Host,
): Promise<void> {
  const verifier = new Verifier({ storage, log });
  await verifier.configure(settings.verifyBytesPerSecond, settings.verifyIntervalSeconds);
  const partsOf = (name: string): RecaptureParts | undefined => {
    const agent = agents.get(name);
    return agent instanceof CodingAgent ? agent.mender.parts : undefined;
  };
  const repairs = works ? [idleRepairs({ db: storage.db, copies, partsOf, log })] : [];
  for (const service of [verifier, ...repairs]) {
    teardown.add(() => service.stop());
    service.start();
  }
}
