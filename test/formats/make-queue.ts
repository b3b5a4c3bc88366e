// `node scripts/typescript.mjs test/formats/make-queue.ts MAIN VERSION` kills that release's `dist/cli/main.js` with runs
// in its queue, and writes its PostgreSQL database to test/formats/<version>.queue.sql.gz. Never remake a released one.
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { commandPath } from "../../scripts/programs.mjs";
import { queryOnce, startPostgres } from "../support/postgres.js";
import { Server } from "../support/server.js";
import { leaveQueue, queueConfig } from "./queue.js";

const [main, version] = process.argv.slice(2);
const postgres = await startPostgres();
await leaveQueue(await Server.start(queueConfig, { main, args: ["--database-url", postgres.url] }));
await queryOnce(postgres.url, "UPDATE tidemark.replicas SET host = 'host'");
const dump = execFileSync(commandPath("postgres", "pg_dump"), ["--inserts", "--no-owner", postgres.url], {
  encoding: "utf8",
});
await postgres.crash();
// Lines that begin with a backslash are for psql.
writeFileSync(join(import.meta.dirname, `${version}.queue.sql.gz`), gzipSync(dump.replace(/^\\.*\n/gm, "")));
