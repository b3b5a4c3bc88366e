// Makes the empty database that a server's first start unpacks: see src/platform/db/embedded-files.ts.
// The file is Brotli over one line of JSON, which lists the folders and files, and then the files' bytes.
import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { brotliCompressSync, constants } from "node:zlib";

/** The embedded database never makes another, and the templates are two thirds of the files. */
const STATEMENTS = [
  "UPDATE pg_database SET datistemplate = false",
  "DROP DATABASE template0",
  "DROP DATABASE template1",
];

/** @param {string} directory */
async function initialise(directory) {
  const { PGlite } = await import("@electric-sql/pglite");
  const db = await PGlite.create(directory);
  for (const statement of STATEMENTS) await db.exec(statement);
  await db.close();
}

/** @param {string} directory */
function archive(directory) {
  const folders = ["."];
  const files = [];
  const bodies = [];
  let end = 0;
  for (const path of fs.readdirSync(directory, { recursive: true, encoding: "utf8" }).sort()) {
    if (fs.statSync(join(directory, path)).isDirectory()) {
      folders.push(path);
      continue;
    }
    const body = fs.readFileSync(join(directory, path));
    files.push({ path, start: end, end: end + body.length });
    bodies.push(body);
    end += body.length;
  }
  const whole = Buffer.concat([Buffer.from(`${JSON.stringify({ folders, files })}\n`), ...bodies]);
  return brotliCompressSync(whole, {
    params: { [constants.BROTLI_PARAM_QUALITY]: 5, [constants.BROTLI_PARAM_LGWIN]: 24 },
  });
}

/** Making it takes seconds, so it is kept until PGlite or this script changes. */
export async function buildDatabase() {
  const key = createHash("sha256")
    .update(fs.readFileSync("node_modules/@electric-sql/pglite/package.json"))
    .update(fs.readFileSync(new URL(import.meta.url)))
    .digest("hex");
  const kept = `node_modules/.cache/tidemark/empty-database-${key.slice(0, 16)}.br`;
  if (!fs.existsSync(kept)) {
    const directory = fs.mkdtempSync(join(tmpdir(), "tidemark-database-"));
    try {
      await initialise(directory);
      fs.mkdirSync(dirname(kept), { recursive: true });
      fs.writeFileSync(`${kept}.new`, archive(directory));
      fs.renameSync(`${kept}.new`, kept);
    } finally {
      fs.rmSync(directory, { recursive: true });
    }
  }
  fs.copyFileSync(kept, "dist/bundles/empty-database.br");
}
