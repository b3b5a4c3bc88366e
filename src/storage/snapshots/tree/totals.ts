import { damaged, type TreeEntry } from "../format/model.js";
import { assertFollows, type Neighbour, ROOT_NEIGHBOUR } from "../format/page-decoder.js";

export interface Totals {
  entries: number;
  bytes: number;
}

function mismatch(declared: Totals): Error {
  return damaged(`its file list does not hold the ${declared.entries} entries and ${declared.bytes} bytes it declares`);
}

export function assertWithin(found: Totals, declared: Totals): void {
  if (found.entries > declared.entries || found.bytes > declared.bytes) throw mismatch(declared);
}

export function assertTotals(found: Totals, declared: Totals): void {
  if (found.entries !== declared.entries || found.bytes !== declared.bytes) throw mismatch(declared);
}

/** Checks the leaves of a whole file list, given in order, against each other and the snapshot's totals. */
export class LeafSequence {
  readonly #declared: Totals;
  readonly #found: Totals = { entries: 0, bytes: 0 };
  #last: Neighbour = ROOT_NEIGHBOUR;

  constructor(declared: Totals) {
    this.#declared = declared;
  }

  add(entries: readonly TreeEntry[]): void {
    assertFollows(this.#last, (entries[0] as TreeEntry).path);
    this.#last = entries.at(-1) as TreeEntry;
    this.#found.entries += entries.length;
    for (const entry of entries) this.#found.bytes += entry.size;
    assertWithin(this.#found, this.#declared);
  }

  end(): void {
    assertTotals(this.#found, this.#declared);
  }
}
