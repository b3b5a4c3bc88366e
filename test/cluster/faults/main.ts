import { randomInt } from "node:crypto";
import { program } from "commander";
import { wholeNumber } from "../../../src/cli/options.js";
import { runTrial } from "./trial.js";

const options = program
  .name("npm run faults --")
  .option("--seed <n>", "decides the faults and the work", wholeNumber(0, 2 ** 32), randomInt(1_000_000))
  .option("--faults <n>", "how many faults", wholeNumber(1, 10_000), 200)
  .option("--threads <n>", "how many threads are kept busy", wholeNumber(1, 100), 12)
  .parse()
  .opts<{ seed: number; faults: number; threads: number }>();

console.error(`Seed ${options.seed}`);
let count = 0;
const started = Date.now();
const report = await runTrial({ ...options, onFault: (what) => console.error(`${++count}/${options.faults} ${what}`) });

const { faults, runs, steps, attempts, frames, violations } = report;
for (const what of [...new Set(faults)].sort()) {
  console.log(`${String(faults.filter((fault) => fault === what).length).padStart(5)}  ${what}`);
}
for (const violation of violations) console.log(violation);
console.log(
  `Seed ${options.seed}: ${faults.length} faults in ${Math.round((Date.now() - started) / 1000)} s, ` +
    `${options.threads} threads, ${runs} runs, ${steps} steps, ${attempts} attempts, ${frames} frames delivered, ` +
    `${violations.length} violations.`,
);
process.exit(violations.length > 0 ? 1 : 0);
