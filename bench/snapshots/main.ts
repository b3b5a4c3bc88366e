import { readFileSync, writeFileSync } from "node:fs";
import { availableParallelism, cpus, loadavg, totalmem, type } from "node:os";
import { join } from "node:path";
import { InvalidArgumentError, program } from "commander";
import { ROOT } from "../../scripts/commands.mjs";
import { startMinio } from "../../test/support/minio.js";
import { startPostgres } from "../../test/support/postgres.js";
import { WORK } from "../reference.mjs";
import { chart } from "./chart.js";
import { compare, newFolder, type Row } from "./comparison.js";
import { bytesIn, filesIn, type Method, shell } from "./method.js";
import { git, restic, tarGzip, tarZstd } from "./other-tools.js";
import { comparisonTable, FILE_STORE, formatBytes, type Scenarios, targetsTable } from "./report.js";
import { sandboxed } from "./sandboxed.js";
import { agedRestore, copies, insertion, oneFile, oneFileRead, secondThread } from "./scenarios.js";
import { tidemark } from "./tidemark.js";

function parseRounds(text: string): number {
  if (/^[1-9]\d?$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Give a number from 1 to 99.");
}

const { rounds, quick, write } = program
  .name("npm run bench --")
  .option("--rounds <n>", "how many times to repeat each timing", parseRounds, 3)
  .option("--quick", "only the file store, tar and git, on the reference workspace")
  .option("--write", "put the results in docs/benchmarks.md and docs/benchmarks.svg")
  .parse()
  .opts<{ rounds: number; quick?: boolean; write?: boolean }>();
if (quick && write) program.error("--write needs a full run. Leave out --quick.", { exitCode: 2 });

const reference = join(WORK, "reference");
const loadBefore = loadavg()[0] as number;
const runFolder = join(WORK, "run");

function scratch(name: string): string {
  console.error(`Measuring: ${name}`);
  return newFolder(runFolder, name);
}

async function runComparison(): Promise<Row[]> {
  const fileStore = tidemark(FILE_STORE, async (directory) => ({ directory }));
  if (quick) return compare([fileStore, tarZstd, tarGzip, git], reference, scratch("comparison"), rounds);
  const [postgres, minio] = await Promise.all([startPostgres(), startMinio()]);
  const methods: Method[] = [
    fileStore,
    tidemark("Tidemark, PostgreSQL", async () => ({ url: await postgres.createDatabase() })),
    tidemark("Tidemark, S3 (MinIO)", () => minio.createBucket()),
    ...(process.platform === "linux" ? [sandboxed] : []),
    tarZstd,
    tarGzip,
    restic,
    git,
  ];
  try {
    return await compare(methods, reference, scratch("comparison"), rounds);
  } finally {
    await Promise.all([postgres.crash(), minio.crash()]);
  }
}

async function runScenarios(): Promise<Scenarios> {
  return {
    secondThreadShare: await secondThread(reference, join(WORK, "second-install"), scratch("second-thread")),
    insertionBytes: await insertion(scratch("insertion")),
    agedRestoreRatio: await agedRestore(reference, scratch("200-edits"), rounds),
    oneFileBytes: await oneFileRead(reference, scratch("one-file")),
    workspaces: [await copies(1, reference, scratch("1-copy")), await copies(10, reference, scratch("10-copies"))],
    files: [await oneFile(90, scratch("90-mb")), await oneFile(900, scratch("900-mb"))],
  };
}

async function describeRun(): Promise<string> {
  const version = async (name: string, flag: string) =>
    `${name} ${/\d+\.\d+(\.\d+)?/.exec(await shell(`${name} ${flag}`))?.[0]}`;
  const tools = await Promise.all([
    ...["tar", "zstd", "git"].map((name) => version(name, "--version")),
    version("restic", "version"),
  ]);
  return (
    `The workspace has ${filesIn(reference).length.toLocaleString("en-US")} files and ${formatBytes(bytesIn(reference))}. ` +
    `Medians of ${rounds} rounds on ${type()}, with ${availableParallelism()} cores (${cpus()[0]?.model}) and ` +
    `${Math.round(totalmem() / 2 ** 30)} GiB:\nNode.js ${process.versions.node}, ${tools.join(", ")}.` +
    ` The load average before the run was ${loadBefore.toFixed(1)}.`
  );
}

await shell('rm -rf "$1"', runFolder);
try {
  const rows = await runComparison();
  const scenarios = quick ? undefined : await runScenarios();
  const results = [await describeRun(), comparisonTable(rows), targetsTable(rows, scenarios)].join("\n\n");
  console.log(results);
  if (write) {
    const page = join(ROOT, "docs/benchmarks.md");
    const section = /(<!-- snapshot results -->).*(<!-- end of snapshot results -->)/s;
    writeFileSync(
      page,
      readFileSync(page, "utf8").replace(section, (_, start, end) => `${start}\n${results}\n${end}`),
    );
    writeFileSync(join(ROOT, "docs/benchmarks.svg"), chart(rows));
    await shell('cd "$1"; node_modules/.bin/biome format --write docs/benchmarks.md', ROOT);
  }
} finally {
  await shell('rm -rf "$1"', runFolder);
}
