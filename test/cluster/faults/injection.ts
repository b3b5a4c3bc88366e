import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { Server } from "../../support/server.js";
import type { Service } from "../../support/service.js";
import type { Link } from "../link.js";
import { CLUSTER_FAULTS, type ClusterKind, deal, type Fault, LINK_FAULTS, type LinkKind, SIGNALS } from "./plan.js";
import { signal } from "./signals.js";

/** A replica may commit nothing for a while. Its connections are then reset wherever they are. */
const COMMIT_PATIENCE_MS = 3000;

export interface Targets {
  replicas: Server[];
  /** Each replica's way to the database. */
  links: Link[];
  database: Service;
}

/** How many faults are still to come, in all clusters together. */
export class FaultBudget {
  readonly #spending = new AbortController();
  readonly spent: AbortSignal = this.#spending.signal;

  constructor(private left: number) {
    setMaxListeners(0, this.spent);
  }

  take(): boolean {
    if (--this.left <= 0) this.cancel();
    return this.left >= 0;
  }

  cancel(): void {
    this.left = Math.min(this.left, 0);
    this.#spending.abort();
  }
}

type Struck = (what: string) => void;

async function cutOff(links: Link[], { kind, downMs }: Fault<LinkKind | ClusterKind>): Promise<void> {
  if (kind === "silence") return void links.map((link) => link.silence());
  const mends = links.map((link) => (kind === "partition" ? link.partition() : link.cut()));
  if (kind === "partition") await sleep(downMs);
  for (const mend of mends) mend();
}

async function breakLink(link: Link, fault: Fault<LinkKind>, struck: Struck): Promise<void> {
  if (fault.kind !== "lost answer to a commit") {
    struck(`${fault.kind} of one replica's connections`);
    return cutOff([link], fault);
  }
  const lost = link.failAt("COMMIT\0", "lose the commit's answer").then(() => true);
  if (await Promise.race([lost, sleep(COMMIT_PATIENCE_MS, false)])) return struck(fault.kind);
  link.disarm();
  return breakLink(link, { ...fault, kind: "reset" }, struck);
}

async function breakCluster({ links, database }: Targets, fault: Fault<ClusterKind>, struck: Struck): Promise<void> {
  if (fault.kind === "silence" || fault.kind === "partition") {
    struck(`${fault.kind} of every replica's connections`);
    return cutOff(links, fault);
  }
  struck(fault.kind);
  if (fault.kind === "database crash") await database.crash();
  await database.restart();
}

/**
 * Each process, each link and the whole cluster have faults of their own, one at a time, so all of those overlap.
 * Resolves once the budget is spent and every target is back.
 */
export async function inject(
  seed: number,
  targets: Targets,
  budget: FaultBudget,
  onFault: (what: string, replica?: Server) => void,
): Promise<void> {
  async function strike<Kind>(faults: Iterable<Fault<Kind>>, apply: (fault: Fault<Kind>) => Promise<void>) {
    for (const fault of faults) {
      await sleep(fault.delayMs, null, { signal: budget.spent }).catch(() => {});
      if (!budget.take()) return;
      await apply(fault);
    }
  }
  await Promise.all([
    strike(deal(seed, "cluster", CLUSTER_FAULTS), (fault) => breakCluster(targets, fault, onFault)),
    ...targets.replicas.flatMap((replica, index) => {
      const struck: Struck = (what) => onFault(what, replica);
      const link = targets.links[index] as Link;
      return [
        strike(deal(seed, `process ${index}`, SIGNALS), (fault) => signal(replica, fault, struck)),
        strike(deal(seed, `link ${index}`, LINK_FAULTS), (fault) => breakLink(link, fault, struck)),
      ];
    }),
  ]);
}
