import { rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { Server } from "../../support/server.js";
import type { Service } from "../../support/service.js";
import type { Fault, ReplicaFault } from "./plan.js";

/** A replica may have no work that passes its point. It then gets the signal wherever it is. */
const POINT_PATIENCE_MS = 12_000;
/** Every replica claims a run sooner or later, so a fault there is sure to cut one off. */
const CLAIM_PATIENCE_MS = 120_000;
const START_TRIES = 20;

/** Returns whether the replica signalled itself at the point. */
async function signalAtPoint(replica: Server, { kind, point }: ReplicaFault): Promise<boolean> {
  const { child, output } = replica.process;
  const count = (): number => output.stderr.split(`fault at ${point}\n`).length;
  const before = count();
  child.send({ point, signal: kind, skip: 0 });
  const patienceMs = point === "run.claimed" ? CLAIM_PATIENCE_MS : POINT_PATIENCE_MS;
  for (let waited = 0; waited < patienceMs; waited += 50) {
    await sleep(50);
    if (count() > before) return true;
  }
  child.send({}, () => {});
  return false;
}

/** A server refuses to start while the database is down, so this tries again as a supervisor would. */
async function restart(replica: Server): Promise<void> {
  for (let tries = 1; ; tries++) {
    try {
      return void (await replica.start());
    } catch (error) {
      if (tries === START_TRIES || !/connect|database|terminat/i.test(String(error))) throw error;
    }
  }
}

async function hit(replica: Server, fault: ReplicaFault): Promise<string> {
  const { child, output, exited } = replica.process;
  if (child.exitCode !== null || child.signalCode !== null) {
    throw new Error(`A replica ended with no fault to end it: ${output.stderr.slice(-3000)}`);
  }
  const atPoint = fault.point !== undefined && (await signalAtPoint(replica, fault));
  if (!atPoint) child.kill(fault.kind);
  if (fault.kind !== "SIGSTOP") await exited;
  await sleep(fault.downMs);
  if (fault.kind === "SIGSTOP") {
    child.kill("SIGCONT");
  } else {
    if (fault.newFolder) rmSync(replica.dataDir, { recursive: true, maxRetries: 10 });
    await restart(replica);
  }
  return atPoint ? `${fault.kind} at ${fault.point}` : fault.kind;
}

/** Faults overlap, but each target has one at a time. Returns what was done, once every target is back. */
export async function inject(
  faults: Fault[],
  replicas: Server[],
  database: Service,
  onFault: (what: string) => void,
): Promise<string[]> {
  const done: string[] = [];
  const busy = new Map<Server | Service, Promise<void>>();
  for (const fault of faults) {
    const target = "replica" in fault ? (replicas[fault.replica] as Server) : database;
    await busy.get(target);
    await sleep(fault.pauseMs);
    const apply = async (): Promise<string> => {
      if ("replica" in fault) return hit(target as Server, fault);
      if (fault.kind === "database crash") await database.crash();
      await database.restart();
      return fault.kind;
    };
    const applied = apply().then((what) => {
      done.push(what);
      onFault(what);
    });
    applied.catch(() => {});
    busy.set(target, applied);
  }
  await Promise.all(busy.values());
  return done;
}
