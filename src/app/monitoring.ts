import { AttemptHistory } from "../engine/runs/attempt-history.js";
import type { Runs } from "../engine/runs/runs.js";
import type { Monitoring } from "../http/routes/monitoring.js";
import { Loop } from "../platform/lifecycle/loop.js";
import { HEARTBEAT_SECONDS, type ReplicaFacts, Replicas } from "../workflows/operations/replicas.js";
import { StorageSamples } from "../workflows/operations/storage-samples.js";
import type { Runtime } from "./runtime.js";

/** Lists this replica while it runs, and samples the storage. */
export function startMonitoring({ db, log, teardown }: Runtime, runs: Runs, self: ReplicaFacts): Monitoring {
  const replicas = new Replicas(db, self);
  const samples = new StorageSamples(db);
  // With the database away, the row is left to go stale.
  teardown.add(() => replicas.leave().catch(() => {}));
  for (const loop of [
    new Loop("announce this replica", HEARTBEAT_SECONDS * 1000, log, () => replicas.beat()),
    new Loop("sample storage", 60_000, log, () => samples.take()),
  ]) {
    teardown.add(() => loop.stop());
    loop.start();
  }
  return { replicas, samples, attempts: new AttemptHistory(db, runs) };
}
