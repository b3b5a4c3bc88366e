// The web console's files. They hold no data, so they need no key, and they are no part of the API.
import { readdir, readFile } from "node:fs/promises";
import { extname } from "node:path";
import { promisify } from "node:util";
import { gzip } from "node:zlib";
import { Hono, type Next } from "hono";
import { TidemarkError } from "../platform/errors.js";
import type { Call, Environment } from "./context.js";

const FOLDER = new URL("../console/", import.meta.url);
const PAGE = "index.html";
const TYPES: Record<string, string> = {
  ".html": "text/html",
  ".js": "text/javascript",
  ".css": "text/css",
  ".txt": "text/plain",
};
const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "connect-src 'self'",
  "img-src 'self' data: blob:",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
].join("; ");

interface BuiltFile {
  plain: Uint8Array<ArrayBuffer>;
  gzipped: Uint8Array<ArrayBuffer>;
}

async function readBuild(): Promise<Map<string, BuiltFile>> {
  const files = new Map<string, BuiltFile>();
  for (const name of await readdir(FOLDER).catch(() => [])) {
    const plain = await readFile(new URL(name, FOLDER));
    files.set(name, { plain: new Uint8Array(plain), gzipped: new Uint8Array(await promisify(gzip)(plain)) });
  }
  return files;
}

function send(c: Call, name: string, { plain, gzipped }: BuiltFile): Response {
  const takesGzip = /\bgzip\b/.test(c.req.header("accept-encoding") ?? "");
  return c.body(takesGzip ? gzipped : plain, 200, {
    "content-type": `${TYPES[extname(name)]}; charset=utf-8`,
    ...(takesGzip && { "content-encoding": "gzip" }),
    vary: "accept-encoding",
    // The names of scripts and styles hold a digest of their contents.
    "cache-control": /\.(js|css)$/.test(name) ? "public, max-age=31536000, immutable" : "no-cache",
    "content-security-policy": POLICY,
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cross-origin-opener-policy": "same-origin",
  });
}

/** It has no routes when the user's own app answers at `/`. */
export function consoleFiles(mountPrefix: string, app: Hono | undefined): Hono<Environment> {
  const routes = new Hono<Environment>();
  const taken = app?.routes.some(({ method, path }) => path === "/" && (method === "GET" || method === "ALL"));
  if (taken) return routes;
  let build: ReturnType<typeof readBuild> | undefined;

  async function serve(c: Call, name: string, otherwise: Next): Promise<Response | undefined> {
    build ??= readBuild();
    const file = (await build).get(name);
    return file ? send(c, name, file) : void (await otherwise());
  }

  // The page's addresses are relative, so its own must end in a slash.
  if (mountPrefix) routes.get(mountPrefix, (c) => c.redirect(`./${c.req.path.split("/").at(-1)}/`));
  return routes
    .get("/", (c) =>
      serve(c, PAGE, () => {
        throw new TidemarkError("RouteNotFound", "not-found", "The console is not built. Run npm run build.");
      }),
    )
    .get("/console/:name", (c, next) => serve(c, c.req.param("name"), next));
}
