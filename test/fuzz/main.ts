import { randomInt } from "node:crypto";
import { program } from "commander";
import { wholeNumber } from "../../src/cli/options.js";
import { startPostgres } from "../support/postgres.js";
import { type FuzzOptions, fuzz } from "./fuzz.js";
import { startTarget } from "./targets.js";

const options = program
  .name("npm run fuzz --")
  .option("--seed <n>", "decides the requests", wholeNumber(0, 2 ** 32), randomInt(1_000_000))
  .option("--rounds <n>", "how many times new resources are made", wholeNumber(1, 10_000), 10)
  .option("--tries <n>", "requests to each operation in a round", wholeNumber(1, 10_000), 20)
  .parse()
  .opts<FuzzOptions>();

console.error(`Seed ${options.seed}`);
const postgres = await startPostgres();
const target = await startTarget(await postgres.createDatabase());
const { statuses, operations, neverAccepted, problems } = await fuzz(target, {
  ...options,
  onOperation: (name, found) => console.error([name, ...found].join("\n")),
});
await target.close();
await postgres.crash();

for (const problem of problems) console.log(problem);
const counts = Object.entries(statuses).map(([status, count]) => `${count} of ${status}`);
console.log(`Answers: ${counts.join(", ")}.\nNever accepted: ${neverAccepted.join(", ") || "none"}.`);
console.log(`Seed ${options.seed}: ${operations} operations, ${problems.length} problems.`);
process.exit(problems.length > 0 ? 1 : 0);
