// Runs that a release left unfinished go on in every later one. If this fails, mend the code and leave the dumps alone.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { temporaryFolder } from "../support/folders.js";
import { createDatabase, queryOnce } from "../support/postgres.js";
import { type RunId, Server } from "../support/server.js";
import { GATE, queueConfig } from "./queue.js";

const dumps = readdirSync(import.meta.dirname).filter((name) => name.endsWith(".queue.sql.gz"));

/** As if they had been submitted just now, and with the delay cut from an hour to a few seconds. */
const RETIME = "UPDATE tidemark.runs SET not_before = now() + (not_before - created_at) / 1000";
const RUNS = `SELECT thread_id, run_id, metadata->>'name' AS name, started_at < not_before AS early
  FROM tidemark.runs ORDER BY position`;

test.each(dumps)("the runs that are running, queued and delayed in %s all end", async (dump) => {
  const url = await createDatabase();
  await queryOnce(url, gunzipSync(readFileSync(join(import.meta.dirname, dump))).toString());
  await queryOnce(url, RETIME);
  const cwd = temporaryFolder();
  writeFileSync(join(cwd, GATE), "");
  const server = await Server.start(queueConfig, { cwd, args: ["--database-url", url] });

  const ended: Record<string, unknown> = {};
  for (const run of await queryOnce<RunId & { name: string }>(url, RUNS)) ended[run.name] = await server.ended(run);
  expect(ended).toMatchObject({
    running: { status: "success", attempt: 2, values: { log: ["0", "1", "2"] } },
    behind: { status: "success", attempt: 1, values: { log: ["0", "1", "2", "3"] } },
    queued: { status: "success", attempt: 1 },
    delayed: { status: "success", attempt: 1 },
  });
  expect((await queryOnce(url, RUNS)).at(-1)).toMatchObject({ name: "delayed", early: false });
  expect(await queryOnce(url, "SELECT FROM tidemark_queue.job")).toEqual([]);
  await server.end();
});
