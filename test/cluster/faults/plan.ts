import { createHash } from "node:crypto";
import type { FaultPoint } from "../../../src/platform/lifecycle/fault-points.js";

export const REPLICAS = 3;

const POINTS: FaultPoint[] = [
  ...(["run.claimed", "pack.leased", "pack.stored"] as const),
  ...(["step.before-commit", "step.in-commit", "step.committed"] as const),
  ...(["outcome.before-commit", "outcome.in-commit", "outcome.committed"] as const),
  ...(["collect.locked", "collect.condemned", "collect.deleted"] as const),
];

export type SignalKind = "SIGKILL" | "SIGSTOP" | "SIGTERM";
export type LinkKind = "silence" | "partition" | "reset" | "lost answer to a commit";
export type ClusterKind = "database restart" | "database crash" | "silence" | "partition";

interface Card<Kind> {
  kind: Kind;
  /** With none, a signal comes whenever the delay before it ends. */
  point?: FaultPoint;
}

export interface Fault<Kind> extends Card<Kind> {
  /** From the end of its target's last fault. */
  delayMs: number;
  /** How long a replica stays frozen, or a link cut off. */
  downMs: number;
  /** Whether a dead replica comes back as a new host would, with an empty data folder. */
  newFolder: boolean;
}

/** The faults of one kind of target. Its delays leave the time in which work gets done, for the next fault to hit. */
interface Deck<Kind> {
  cards: Card<Kind>[];
  delayMs: [least: number, most: number];
}

function cardsOf<Kind>(...kinds: Kind[]): Card<Kind>[] {
  return kinds.map((kind) => ({ kind }));
}

export const SIGNALS: Deck<SignalKind> = {
  cards: [
    ...POINTS.flatMap((point) => (["SIGKILL", "SIGSTOP"] as const).map((kind) => ({ kind, point }))),
    ...cardsOf<SignalKind>(...Array(3).fill("SIGKILL"), ...Array(12).fill("SIGSTOP"), "SIGTERM", "SIGTERM"),
  ],
  delayMs: [300, 2000],
};

export const LINK_FAULTS: Deck<LinkKind> = {
  cards: cardsOf<LinkKind>(
    "silence",
    "partition",
    "reset",
    "reset",
    "lost answer to a commit",
    "lost answer to a commit",
  ),
  delayMs: [2000, 12_000],
};

export const CLUSTER_FAULTS: Deck<ClusterKind> = {
  cards: cardsOf<ClusterKind>("database restart", "database crash", "silence", "partition"),
  delayMs: [10_000, 40_000],
};

/** A number from 0 up to `below` that depends only on the seed and the label. */
export function draw(seed: number, label: string, below: number): number {
  return createHash("sha256").update(`${seed} ${label}`).digest().readUInt32BE() % below;
}

/** One target's faults, without end. Dealing from a shuffled deck makes sure that a long run meets every kind. */
export function* deal<Kind>(seed: number, target: string, { cards, delayMs }: Deck<Kind>): Generator<Fault<Kind>> {
  const [least, most] = delayMs;
  for (let round = 0; ; round++) {
    const pick = (what: string, index: number, below: number): number =>
      draw(seed, `${target} ${what} ${round} ${index}`, below);
    const shuffled = cards
      .map((card, index) => ({ card, rank: pick("card", index, 2 ** 32) }))
      .sort((a, b) => a.rank - b.rank);
    for (const [index, { card }] of shuffled.entries()) {
      // One in eight outlasts the time after which a replica counts as dead.
      const downMs = (pick("long", index, 8) === 0 ? 11_000 : 0) + pick("down", index, 2500);
      yield {
        ...card,
        delayMs: least + pick("delay", index, most - least),
        downMs,
        newFolder: pick("folder", index, 3) === 0,
      };
    }
  }
}
