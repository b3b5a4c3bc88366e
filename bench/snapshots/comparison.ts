import { appendFileSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { flushDisk, type Method, median, shell } from "./method.js";

const EDITED_FILES = ["package.json", "node_modules/express/lib/response.js", "node_modules/lodash/debounce.js"];
const EDITS_PER_ROUND = 3;

/** A method's medians. */
export interface Row {
  name: string;
  firstMs: number;
  editMs: number;
  restoreMs: number;
  firstBytes: number;
  editBytes: number;
}

type Samples = Record<Exclude<keyof Row, "name">, number[]>;

export function newFolder(...parts: string[]): string {
  mkdirSync(join(...parts), { recursive: true });
  return join(...parts);
}

/** Fails unless the folders have the same names, contents and link targets. */
export async function assertSame(a: string, b: string): Promise<void> {
  await shell('diff -rq --no-dereference "$1" "$2" >&2', a, b);
}

/** Takes all the methods through each step before the next, so that a slow moment does not fall on one alone. */
export async function compare(methods: Method[], reference: string, scratch: string, rounds: number): Promise<Row[]> {
  const folder = join(scratch, "workspace");
  await shell('cp -a "$1" "$2"', reference, folder);
  const all = methods.map((method) => {
    const samples: Samples = { firstMs: [], editMs: [], restoreMs: [], firstBytes: [], editBytes: [] };
    return { method, samples };
  });
  for (let round = 1; round <= rounds; round++) {
    console.error(`Comparing, round ${round} of ${rounds}`);
    // Git reads again any file that was changed in the same second as its index.
    await delay(1100);
    const runs = [];
    for (const [index, { method, samples }] of all.entries()) {
      const session = await method.open(folder, newFolder(scratch, `${round}-${index}`));
      await flushDisk();
      samples.firstMs.push(await session.capture());
      samples.firstBytes.push(await session.storedBytes());
      runs.push({ session, samples, target: join(scratch, `${round}-${index}-restored`) });
    }
    for (let edit = 0; edit < EDITS_PER_ROUND; edit++) {
      for (const path of EDITED_FILES) appendFileSync(join(folder, path), `${" ".repeat(40)}\n`);
      for (const { session, samples } of runs) {
        const before = await session.storedBytes();
        await flushDisk();
        samples.editMs.push(await session.capture());
        samples.editBytes.push((await session.storedBytes()) - before);
      }
    }
    for (const { session, samples, target } of runs) {
      await flushDisk();
      samples.restoreMs.push(await session.restore(newFolder(target)));
      await session.close?.();
      await assertSame(folder, target);
    }
  }
  return all.map(({ method, samples }) => ({
    name: method.name,
    firstMs: median(samples.firstMs),
    editMs: median(samples.editMs),
    restoreMs: median(samples.restoreMs),
    firstBytes: median(samples.firstBytes),
    editBytes: median(samples.editBytes),
  }));
}
