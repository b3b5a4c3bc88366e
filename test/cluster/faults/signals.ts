// The faults that strike a replica's process.
import { rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { Server } from "../../support/server.js";
import { until } from "../../support/until.js";
import type { Fault, SignalKind } from "./plan.js";

/** A replica may have no work that passes its point. It then gets the signal wherever it is. */
const POINT_PATIENCE_MS = 3000;
/** Every replica claims a run sooner or later, so a kill there is sure to cut one off. */
const CLAIM_PATIENCE_MS = 120_000;
const START_TRIES = 20;

/** Returns whether the replica signalled itself at the point. */
async function signalAtPoint(replica: Server, { kind, point }: Fault<SignalKind>): Promise<boolean> {
  const { child, output } = replica.process;
  const count = (): number => output.stderr.split(`fault at ${point}\n`).length;
  const before = count();
  let replies = 0;
  const noteReply = (): number => replies++;
  child.on("message", noteReply).send({ point, signal: kind, skip: 0 });
  const patienceMs = kind === "SIGKILL" && point === "run.claimed" ? CLAIM_PATIENCE_MS : POINT_PATIENCE_MS;
  for (let waited = 0; waited < patienceMs && count() === before; waited += 50) await sleep(50);
  // Left armed, it would freeze itself later with nobody to let it go on.
  if (count() === before) child.send({}, () => {});
  await until(() => count() > before || replies >= 2);
  child.off("message", noteReply);
  return count() > before;
}

/** A server refuses to start while the database is out of reach, so this tries again as a supervisor would. */
async function restart(replica: Server): Promise<void> {
  for (let tries = 1; ; tries++) {
    try {
      return void (await replica.start());
    } catch (error) {
      if (tries === START_TRIES || !/connect|database|terminat/i.test(String(error))) throw error;
    }
  }
}

/** Calls `struck` as the signal arrives, and resolves when the replica is back. */
export async function signal(replica: Server, fault: Fault<SignalKind>, struck: (what: string) => void): Promise<void> {
  const { child, output, exited } = replica.process;
  if (child.exitCode !== null || child.signalCode !== null) {
    throw new Error(`A replica ended with no fault to end it: ${output.stderr.slice(-3000)}`);
  }
  const atPoint = fault.point !== undefined && (await signalAtPoint(replica, fault));
  if (!atPoint) child.kill(fault.kind);
  struck(atPoint ? `${fault.kind} at ${fault.point}` : fault.kind);
  if (fault.kind === "SIGSTOP") {
    await sleep(fault.downMs);
    return void child.kill("SIGCONT");
  }
  const { code, stderr } = await exited;
  if (fault.kind === "SIGTERM" && code !== 0)
    throw new Error(`SIGTERM ended a replica with ${code}: ${stderr.slice(-3000)}`);
  if (fault.newFolder) rmSync(replica.dataDir, { recursive: true, maxRetries: 10 });
  await restart(replica);
}
