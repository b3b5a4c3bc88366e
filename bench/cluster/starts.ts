import { once } from "node:events";
import { join } from "node:path";
import { temporaryFolder } from "../../test/support/folders.js";
import { launch, MAIN, writeConfig } from "../../test/support/server.js";
import { formatMs, percentile } from "./figures.js";
import type { Part } from "./part.js";

const ROUNDS = 3;
const PGLITE = import.meta.resolve("@electric-sql/pglite");

/** From starting Node to its first line of output. */
async function timeToOutput(main: string, args: string[]): Promise<number> {
  const started = performance.now();
  const { child, output, exited } = launch({ main, args });
  await Promise.race([once(child.stdout ?? child, "data"), exited]);
  const ms = performance.now() - started;
  if (!output.stdout) throw new Error(`It did not start: ${output.stderr}`);
  child.kill();
  await exited;
  return ms;
}

const PROGRAMS = {
  server: (folder: string) => {
    const config = writeConfig({ agents: { shell: { type: "command", command: ["sh"] } } });
    return timeToOutput(MAIN, ["serve", "--config", config, "--data-dir", folder, "--port", "0"]);
  },
  pglite: (folder: string) =>
    timeToOutput("--eval", [
      `import("${PGLITE}").then(({ PGlite }) => PGlite.create(process.argv[1])).then((db) => db.close()).then(console.log)`,
      folder,
    ]),
};

/** `tidemark serve` on a new data folder and on that one again, beside a program that only opens and closes PGlite. */
export const starts: Part = async () => {
  const times = [0, 1].map(() => ({ server: [] as number[], pglite: [] as number[] }));
  for (let round = 0; round < ROUNDS; round++) {
    for (const name of ["server", "pglite"] as const) {
      const folder = join(temporaryFolder(), "data");
      for (const start of times) start[name].push(await PROGRAMS[name](folder));
    }
  }
  return times.map(({ server, pglite }, later) => {
    const [ours, alone] = [percentile(server, 0.5), percentile(pglite, 0.5)];
    return {
      what: later ? "The embedded server's later starts" : "The embedded server's first start",
      measured: `${formatMs(ours)}, and PGlite alone ${formatMs(alone)}: medians of ${ROUNDS}`,
    };
  });
};
