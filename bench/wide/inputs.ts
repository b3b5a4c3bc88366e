import pLimit from "p-limit";
import { kilobyte } from "../agent-server/project/text.js";

const AT_ONCE = 8;

/** Makes one feature's inputs. The same seed and name give the same ones, whichever other features run. */
export class Inputs {
  #state: number;

  constructor(seed: number, name: string) {
    this.#state = Buffer.from(name).reduce((state, byte) => Math.imul(state, 31) + byte, seed);
  }

  below(limit: number): number {
    this.#state = (Math.imul(this.#state, 1664525) + 1013904223) >>> 0;
    return Math.floor((this.#state / 2 ** 32) * limit);
  }

  /** English words, of between half and all of `characters`, which is at most 1,024. */
  text(characters: number): string {
    const length = Math.ceil(characters / 2) + this.below(characters / 2);
    return kilobyte(this.below(2 ** 30))
      .slice(0, length)
      .trim();
  }
}

export function times<T>(count: number, make: (index: number) => T): T[] {
  return Array.from({ length: count }, (_, index) => make(index));
}

/** The same for requests, a few at once. */
export function many<T>(count: number, make: (index: number) => Promise<T>): Promise<T[]> {
  const limit = pLimit(AT_ONCE);
  return Promise.all(times(count, (index) => limit(make, index)));
}
