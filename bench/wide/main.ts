import { randomInt } from "node:crypto";
import { setMaxListeners } from "node:events";
import { availableParallelism, cpus, loadavg, totalmem } from "node:os";
import { InvalidArgumentError, Option, program } from "commander";
import { messageOf } from "../../src/platform/errors.js";
import { type PostgresServer, startPostgres } from "../../test/support/postgres.js";
import { DATABASES } from "../../test/support/server.js";
import { formatMs } from "../cluster/figures.js";
import { type Feature, INTERFACES } from "./feature.js";
import { FEATURES } from "./features/index.js";
import { Inputs } from "./inputs.js";
import { measure } from "./measure.js";
import { findings, type Line, table } from "./report.js";
import { openStage, type Stage } from "./scene.js";

function wholeNumber(text: string): number {
  if (/^[1-9]\d{0,8}$/.test(text)) return Number(text);
  throw new InvalidArgumentError("It must be a whole number from 1 to 999,999,999.");
}

const options = program
  .name("npm run bench:wide --")
  .addOption(new Option("--only <features...>", "what to measure (default: everything)").choices(Object.keys(FEATURES)))
  .addOption(new Option("--database <kind>", "only this one (default: both)").choices(DATABASES))
  .option("--seed <number>", "decides the inputs (default: a new one)", wholeNumber)
  .option("--scale <factor>", "makes both inputs this many times larger", wholeNumber, 1)
  .parse()
  .opts<{ only?: string[]; database?: string; seed?: number; scale: number }>();
if (process.platform !== "linux") program.error("It reads processor time and memory from /proc, so it needs Linux.");
const { only, seed = randomInt(1, 1e9), scale } = options;
const features = Object.entries(FEATURES).filter(([name]) => only?.includes(name) ?? true);
const failures: string[] = [];
// LangGraph adds a listener to one signal for each task of a step.
setMaxListeners(0);

/** Adds each call's cost on one input to its line. */
async function measureFeature(
  stage: Stage,
  name: string,
  feature: Feature,
  factor: number,
  lines: Map<string, Line>,
): Promise<void> {
  const { small, unit, setUp } = feature;
  const size = small * scale * factor;
  const failed = (what: string, error: unknown): void => {
    failures.push(
      `${what}, with ${size} ${unit} on ${stage.databaseUrl ? "postgres" : "embedded"}: ${messageOf(error)}`,
    );
    console.error(`  Failed: ${failures.at(-1)}`);
  };
  const start = performance.now();
  const closers: (() => Promise<unknown>)[] = [];
  const scene = { ...stage, inputs: new Inputs(seed, name), afterwards: closers.push.bind(closers) };
  const cases = await setUp(scene, size).catch((error) => failed(`Setting up ${name}`, error));
  for (const [title, job] of Object.entries(cases ?? {})) {
    for (const through of INTERFACES.filter((candidate) => job[candidate])) {
      const key = `${name}: ${title}, ${through}`;
      const line = lines.get(key) ?? { name: `${name}: ${title}`, through, grows: job.grows, costs: [] };
      lines.set(key, line);
      await measure(scene, job, through).then(
        (cost) => line.costs.push(cost),
        (error) => failed(key, error),
      );
    }
  }
  for (const close of closers) await close();
  console.error(`  ${name}, ${size} ${unit}: ${formatMs(performance.now() - start)}`);
}

/** Each input has a server and a database of its own, so all that is stored is ten times larger too. */
async function measureOn(postgres: PostgresServer | undefined): Promise<Line[]> {
  const lines = new Map<string, Line>();
  for (const factor of [1, 10]) {
    const stage = await openStage(postgres);
    for (const [name, feature] of features) await measureFeature(stage, name, feature, factor, lines);
    await stage.close();
  }
  return [...lines.values()].filter(({ costs }) => costs.length === 2);
}

function list(heading: string, items: string[]): string {
  return `${heading}:${items.map((item) => `\n- ${item}`).join("") || " nothing."}\n`;
}

const [loadBefore = 0] = loadavg();
const tooFast: string[] = [];
for (const database of DATABASES.filter((kind) => kind === (options.database ?? kind))) {
  console.error(`Measuring on ${database}, with --seed ${seed}`);
  const postgres = database === "postgres" ? await startPostgres() : undefined;
  const lines = await measureOn(postgres);
  await postgres?.crash();
  console.log(`## ${database}\n\n${table(lines)}\n`);
  tooFast.push(...findings(lines).map((finding) => `On ${database}, ${finding}`));
}

const inputs = features.map(([name, { small, unit }]) => `${name}: ${small * scale} and ${small * scale * 10} ${unit}`);
console.log(list("Inputs", inputs));
console.log(list("Grows faster than its job", tooFast));
console.log(list("Failed", failures));
console.log(
  `Seed ${seed}, on ${availableParallelism()} cores (${cpus()[0]?.model}) and ${Math.round(totalmem() / 2 ** 30)} GiB, ` +
    `with Node.js ${process.versions.node}. The load average before the run was ${loadBefore.toFixed(1)}.`,
);
process.exitCode = failures.length > 0 ? 1 : 0;
