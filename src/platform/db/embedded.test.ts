import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { cleanEnvironment } from "../../../test/support/environment.js";
import { temporaryFolder } from "../../../test/support/folders.js";
import { SILENT } from "../lifecycle/log.js";
import { openEmbedded } from "./embedded.js";

test("every commit reaches the disk before it is acknowledged, and survives SIGKILL", async () => {
  const [directory, trace] = [join(temporaryFolder(), "database"), join(temporaryFolder(), "trace")];
  await (await openEmbedded(directory, SILENT)).close();
  const program = `
    const { openEmbedded } = await import("${new URL("../../../dist/platform/db/embedded.js", import.meta.url)}");
    const db = await openEmbedded(process.argv[1], console);
    await db.query("CREATE TABLE t (n int)");
    for (let n = 0; n <= 5; n++) {
      await db.query("INSERT INTO t VALUES ($1)", [n]);
      process.kill(process.pid, n < 5 ? 0 : "SIGKILL");
    }`;
  const args = [
    "-y",
    "-e",
    "trace=fsync,kill",
    "-o",
    trace,
    process.execPath,
    "--input-type=module",
    "-e",
    program,
    directory,
  ];
  await expect(promisify(execFile)("strace", args, { env: cleanEnvironment() })).rejects.toMatchObject({
    signal: "SIGKILL",
  });

  const betweenCommits = readFileSync(trace, "utf8")
    .split(/^kill\(/m)
    .slice(0, -1);
  expect(betweenCommits.map((calls) => /^fsync\(\d+<.*pg_wal/m.test(calls))).toEqual(Array(6).fill(true));
  const db = await openEmbedded(directory, SILENT);
  expect(await db.query("SELECT count(*) FROM t")).toEqual([{ count: 6 }]);
  await db.close();
});
