import { nameOf, parentOf } from "../format/paths.js";
import type { Ranking } from "../left-out.js";

/** In the order in which they are kept. */
export const RANKS = { essential: 0, tracked: 1, other: 2, ignored: 3 } as const;

/** Gives each path its rank. A folder has the best rank of what is named in it, since that needs the folder. */
export function ranksOf({ essential, tracked, ignored }: Ranking): (path: string) => number {
  const passedDown = new Map<string, number>([["", RANKS.other]]);
  for (const path of ignored) passedDown.set(path, RANKS.ignored);
  for (const path of essential) passedDown.set(path, RANKS.essential);
  const needed = new Map<string, number>();
  const need = (paths: string[], rank: number): void => {
    for (const path of paths) for (let at = path; at && !needed.has(at); at = parentOf(at)) needed.set(at, rank);
  };
  need(essential, RANKS.essential);
  need(tracked, RANKS.tracked);

  const inherited = (path: string): number => {
    const known = passedDown.get(path);
    if (known !== undefined) return known;
    const parent = parentOf(path);
    const rank = inherited(parent);
    passedDown.set(parent, rank);
    return rank === RANKS.other && nameOf(path) === ".git" ? RANKS.tracked : rank;
  };
  return (path) => Math.min(needed.get(path) ?? RANKS.ignored, inherited(path));
}
