// `npm run fixture` writes this version's data folder to test/formats/<version>.tar.zst. Never remake a released one.
import assert from "node:assert/strict";
import { mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { hostname, tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { PGlite } from "@electric-sql/pglite";
import { vector } from "@electric-sql/pglite-pgvector";
import { ROOT } from "../../scripts/commands.mjs";
import { VERSION } from "../../src/platform/version.js";
import { companyOf } from "../support/company.js";
import { repositoryWith, sh } from "../support/git.js";
import { modelEnvironment, type RunId, Server, say } from "../support/server.js";
import { config, HOME, type Reading, read, startModel } from "./agents.js";

const TEXT = "Grüße \0 \ud800";

/** Leaves one of everything, and returns their ids. */
async function populate(server: Server) {
  const { client } = server;
  const company = companyOf(() => server);
  const { thread_id: coding } = await client.threads.create({ metadata: { note: TEXT } });
  const turns = [
    await server.turn(coding, "coder", "echo one > notes && git add notes && git commit -qm Notes && cat notes"),
    await server.turn(coding, "coder", "echo two >> notes && ln -s notes link && cat notes"),
  ];
  assert.equal(turns[1].reply, "It printed: one\ntwo");
  const [approval, graph] = [await server.thread(), await server.thread()];
  await server.turn(approval, "careful", "echo approved | tee answer");
  await client.runs.wait(graph, "ask", { input: {} });
  await client.store.putItem(["users", "ann"], "editor", { text: TEXT, stars: 5 });

  // Schedules are paused, or opening the data on a later day would change it before it is read.
  const nightly = { schedule: "0 2 * * *", timezone: "Europe/Berlin", input: say("echo tick") };
  const { cron_id: cron } = await client.crons.create("shell", { ...nightly, enabled: false, onRunCompleted: "keep" });
  const { product_id } = await company.ok("POST", "/products", { id: "shop", purpose: "Parts", executor: "coder" });
  const { routine_id: routine } = await company.ok("POST", "/routines", {
    product_id,
    name: "health",
    executor: "shell",
    instructions: "echo healthy",
    cron: "0 8 * * 1",
    paused: true,
  });
  const { task_id: task } = await company.ok("POST", "/tasks", {
    product_id,
    title: "A task",
    description: "Not begun.",
  });
  return { ids: { coding, approval, graph, cron, routine, task }, turns };
}

function readingsOf(
  { coding, approval, graph, cron, routine, task }: Record<string, string>,
  turns: RunId[],
): Reading[] {
  const threads = [coding, approval, graph].map((id) => `/threads/${id}`);
  const workspaces = turns.map(({ run_id }) => `/threads/${coding}/runs/${run_id}/workspace`);
  const paths = [
    ...threads.flatMap((path) => [path, `${path}/state`, `${path}/runs`]),
    ...workspaces.flatMap((path) => [
      path,
      `${path}/tree?path=repository`,
      `${path}/file?path=repository/notes`,
      `${path}/patch`,
    ]),
    "/approvals",
    `/runs/crons/${cron}`,
    "/store/items?namespace=users.ann&key=editor",
    "/company/products/shop",
    `/company/routines/${routine}`,
    `/company/tasks/${task}`,
  ];
  const searches = [...threads.map((path) => `${path}/history`), "/threads/search", "/store/namespaces"];
  return [...paths.map((path) => ({ path })), ...searches.map((path) => ({ path, json: {} }))];
}

/** Most of a new database is its log, of which a stopped one needs only the last record. Returns the rows as text. */
async function dropOldLog(directory: string): Promise<string> {
  const db = await PGlite.create(directory, { extensions: { vector } });
  const dump = await db.query(
    `SELECT query_to_xml(format('SELECT t::text FROM %I.%I t', schemaname, tablename), false, false, '')::text
     FROM pg_tables WHERE schemaname LIKE 'tidemark%'`,
  );
  await db.exec("SELECT pg_switch_wal(); CHECKPOINT");
  const [{ last }] = (await db.query<{ last: string }>("SELECT redo_wal_file AS last FROM pg_control_checkpoint()"))
    .rows;
  await db.close();
  const log = join(directory, "pg_wal");
  for (const name of readdirSync(log)) if (/^[\dA-F]{24}$/.test(name) && name !== last) rmSync(join(log, name));
  return JSON.stringify(dump.rows);
}

const model = await startModel();
// The data records where its store and its repository are, so the server sees them at a path of no machine's.
const wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-c", `mount --bind "$0" ${HOME} && exec "$@"`];
const server = new Server(config, { wrapper, args: ["--data-dir", `${HOME}/data`], env: modelEnvironment(model) });
const folder = dirname(server.dataDir);
wrapper.push(folder);
mkdirSync(server.dataDir);
repositoryWith("echo '# Shop' > README.md", join(folder, "shop"));

await server.start();
const { ids, turns } = await populate(server);
const readings = readingsOf(ids, turns);
for (const reading of readings) reading.answer = await read(server, reading);
const run = { thread_id: ids.coding, run_id: turns[0].run_id };
const stream = { run, frames: await server.frames(run, ["values", "messages-tuple", "tools"]) };
writeFileSync(join(folder, "contents.json"), JSON.stringify({ ids, readings, stream }));
assert.equal((await server.end()).code, 0);
await model.close();

rmSync(join(server.dataDir, "work"), { recursive: true });
const rows = await dropOldLog(join(server.dataDir, "database"));
sh(folder, "tar --create --file all.tar --sort=name --owner=0 --group=0 --numeric-owner contents.json data");
const everything = [rows, readFileSync(join(folder, "all.tar"), "latin1"), JSON.stringify(model.requests)].join();
for (const trace of [ROOT, `${tmpdir()}/tidemark-`, `"${hostname()}"`]) {
  assert.ok(!everything.includes(trace), `The data holds ${trace}.`);
}
const archive = join(ROOT, "test/formats", `${VERSION}.tar.zst`);
sh(folder, `zstd --quiet -19 --long=27 --force all.tar -o '${archive}'`);
console.log(`Wrote ${archive}: ${statSync(archive).size} bytes.`);
