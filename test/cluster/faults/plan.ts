import { createHash } from "node:crypto";
import type { FaultPoint } from "../../../src/platform/lifecycle/fault-points.js";

export const REPLICAS = 3;

const POINTS: FaultPoint[] = [
  ...(["run.claimed", "pack.leased", "pack.stored"] as const),
  ...(["step.before-commit", "step.in-commit", "step.committed"] as const),
  ...(["outcome.before-commit", "outcome.in-commit", "outcome.committed"] as const),
  ...(["collect.locked", "collect.condemned", "collect.deleted"] as const),
];

export interface ReplicaFault {
  kind: "SIGKILL" | "SIGSTOP" | "SIGTERM";
  replica: number;
  /** With none, the signal comes whenever the pause before it ends. */
  point?: FaultPoint;
  /** How long the replica stays dead or stopped. */
  downMs: number;
  /** Whether a dead replica comes back as a new host would, with an empty data folder. */
  newFolder: boolean;
}

export type Fault = { pauseMs: number } & (ReplicaFault | { kind: "database restart" | "database crash" });

/** A number from 0 up to `below` that depends only on the seed and the label. */
export function draw(seed: number, label: string, below: number): number {
  return createHash("sha256").update(`${seed} ${label}`).digest().readUInt32BE() % below;
}

type Card = { kind: Fault["kind"]; point?: FaultPoint };

/** Dealing from a shuffled deck, unlike drawing each fault alone, makes sure that a long run meets every kind. */
const DECK: Card[] = [
  ...(["SIGKILL", "SIGSTOP"] as const).flatMap((kind) => [
    ...POINTS.map((point) => ({ kind, point })),
    ...Array.from({ length: 5 }, () => ({ kind })),
  ]),
  ...(["SIGTERM", "database restart", "database crash"] as const).flatMap((kind) => [{ kind }, { kind }]),
];

export function planFaults(seed: number, count: number): Fault[] {
  const cards = Array.from({ length: Math.ceil(count / DECK.length) }, (_, round) =>
    DECK.map((card, index) => ({ card, rank: draw(seed, `card ${round} ${index}`, 2 ** 32) }))
      .sort((a, b) => a.rank - b.rank)
      .map(({ card }) => card),
  ).flat();
  return cards.slice(0, count).map(({ kind, point }, index) => {
    const pick = (what: string, below: number): number => draw(seed, `${what} ${index}`, below);
    const pauseMs = 300 + pick("pause", 2000);
    if (kind === "database restart" || kind === "database crash") return { kind, pauseMs };
    // A third of the stalls outlast the lease.
    const downMs = kind === "SIGSTOP" && pick("long", 3) === 0 ? 12_000 + pick("down", 3000) : pick("down", 2500);
    return { kind, point, pauseMs, downMs, replica: pick("replica", REPLICAS), newFolder: pick("folder", 3) === 0 };
  });
}
