import { execFile } from "node:child_process";
import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { promisify } from "node:util";
import { beforeAll, describe, expect, test } from "vitest";
import { cleanEnvironment } from "../../../test/support/environment.js";
import { temporaryFolder } from "../../../test/support/folders.js";
import { SILENT } from "../lifecycle/log.js";
import { type Database, prepared } from "./database.js";
import { openEmbedded } from "./embedded.js";
import { createDatabaseFiles } from "./embedded-files.js";

test("every commit reaches the disk before it is acknowledged, and survives SIGKILL", async () => {
  const [directory, trace] = [join(temporaryFolder(), "database"), join(temporaryFolder(), "trace")];
  await createDatabaseFiles(directory);
  const program = `
    const { openEmbedded } = await import("${new URL("../../../dist/platform/db/embedded.js", import.meta.url)}");
    const db = await openEmbedded(process.argv[1], console);
    await db.query("CREATE TABLE t (n int)");
    for (let n = 0; n <= 5; n++) {
      await db.query("INSERT INTO t VALUES ($1)", [n]);
      process.kill(process.pid, n < 5 ? 0 : "SIGKILL");
    }`;
  const args = [
    "-f",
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
    .split(/^\d+ +kill\(/m)
    .slice(0, -1);
  expect(betweenCommits.map((calls) => /^\d+ +fsync\(\d+<.*pg_wal/m.test(calls))).toEqual(Array(6).fill(true));
  const db = await openEmbedded(directory, SILENT);
  expect(await db.query("SELECT count(*) FROM t")).toEqual([{ count: 6 }]);
  await db.close();
});

describe("a new database", () => {
  const directory = join(temporaryFolder(), "database");
  const said: string[] = [];
  let db: Database;
  beforeAll(async () => {
    db = await openEmbedded(directory, { ...SILENT, info: (_fields, message) => void said.push(message) });
    return () => db.close();
  });

  test("says that it is being made", () => {
    expect(said).toEqual([expect.stringContaining(`Creating the embedded database in ${directory}`)]);
  });

  test("is closed to the machine's other users, whatever its data folder allows", () => {
    expect(statSync(directory).mode & 0o777).toBe(0o700);
  });

  test("leaves the server's thread free while a statement runs", async () => {
    const waiting = db.script(
      "DO $$ BEGIN WHILE pg_stat_file('go', true) IS NULL LOOP END LOOP; END $$; SELECT 1 AS n",
    );
    await nextTurn();
    writeFileSync(join(directory, "go"), "");
    expect(await waiting).toEqual([{ n: 1 }]);
  });

  test("gives each caller its own answer, and an error its code", async () => {
    const divide = prepared("SELECT 6 / $1::int AS n");
    const outcomes = await Promise.all(
      [
        db.query(divide, [0]),
        db.query(divide, [2]),
        db.query("SELECT nothing"),
        db.query(divide, [() => 1]),
        db.transaction((tx) => tx.query(divide, [0]).catch(() => {})),
        db.transaction((tx) => tx.query(divide, [3])),
      ].map((outcome) => outcome.catch((error) => (error instanceof DOMException ? error.name : error.code))),
    );
    expect(outcomes).toEqual(["22012", [{ n: 3 }], "42703", "DataCloneError", "25P02", [{ n: 2 }]]);
  });

  test("lets nothing into a transaction, and then the reserved connection first", async () => {
    await db.script("CREATE SEQUENCE turns");
    const next = "SELECT nextval('turns') AS turn";
    const turns = await Promise.all([
      db.transaction((tx) => tx.query(next).then(() => tx.query(next))),
      db.query(next),
      db.reserved.query(next),
    ]);
    expect(turns.flat()).toEqual([{ turn: 2 }, { turn: 4 }, { turn: 3 }]);
  });
});
