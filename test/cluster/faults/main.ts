import { randomInt } from "node:crypto";
import { program } from "commander";
import { wholeNumber } from "../../../src/cli/options.js";
import { joinBuild } from "../../support/quick-start.js";

// Replicas start in less time this way, as in the other tests. What starts them reads this when it is loaded.
process.env.TEST_JOINED_MAIN = await joinBuild();
const { KINDS } = await import("./agents.js");
const { FaultBudget } = await import("./injection.js");
const { runTrial } = await import("./trial.js");

const options = program
  .name("npm run faults --")
  .option("--seed <n>", "decides the faults and the work", wholeNumber(0, 2 ** 32), randomInt(1_000_000))
  .option("--faults <n>", "how many faults in all", wholeNumber(1, 10_000), 200)
  .option("--clusters <n>", "how many clusters run side by side", wholeNumber(1, 16), 1)
  .option("--threads <n>", "how many threads each keeps busy", wholeNumber(1, 100), KINDS.length)
  .parse()
  .opts<{ seed: number; faults: number; clusters: number; threads: number }>();

function sum(numbers: number[]): number {
  return numbers.reduce((total, number) => total + number, 0);
}

console.error(`Seed ${options.seed}`);
const started = performance.now();
const seconds = (): number => Math.round((performance.now() - started) / 1000);
const budget = new FaultBudget(options.faults);
let count = 0;
const reports = await Promise.all(
  Array.from({ length: options.clusters }, (_, index) =>
    runTrial({
      seed: options.seed + index,
      budget,
      threads: options.threads,
      firstThread: index * options.threads,
      onFault: (what) => console.error(`${++count}/${options.faults} at ${seconds()} s: ${what}`),
    }),
  ),
);

const faults = reports.flatMap((report) => report.faults);
const threads = reports.flatMap((report) => report.threads);
const runs = threads.flatMap((thread) => thread.runs);
const streams = (await Promise.all(runs.map((run) => run.streams))).flat();
const violations = reports.flatMap((report) => report.violations);
for (const what of [...new Set(faults.map((fault) => fault.what))].sort()) {
  console.log(`${String(faults.filter((fault) => fault.what === what).length).padStart(5)}  ${what}`);
}
for (const kind of KINDS) {
  const own = threads.filter((thread) => thread.kind === kind);
  const answered = own.flatMap((thread) => thread.answered);
  console.log(
    `${kind.name}: ${sum(own.map((thread) => thread.runs.length))} runs, ${sum(own.flatMap((thread) => thread.turns))} steps` +
      (kind.asks
        ? `, ${answered.length} answers, ${answered.filter(({ again }) => again).length} after a cut-off call`
        : ""),
  );
}
for (const violation of violations) console.log(violation);
console.log(
  `Seed ${options.seed}: ${faults.length} faults in ${seconds()} s, ` +
    `${faults.filter(({ busy }) => busy).length} with an attempt in progress, ${runs.length} runs, ` +
    `${sum(reports.map(({ attempts }) => attempts))} attempts, ` +
    `${sum(streams.map(({ length }) => length))} frames delivered, ` +
    `${violations.length} violations.`,
);
process.exit(violations.length > 0 ? 1 : 0);
