// Bundles console/ into dist/console, with the licence of every package that goes into it.
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { ROOT } from "./commands.mjs";

/**
 * @param {string} folder A package's.
 * @returns {string}
 */
function licenceOf(folder) {
  // LangGraph's SDK carries copies of a few packages, with neither their manifests nor their licence files.
  const [, carrier, copy] = /([^/]+)\/dist\/node_modules\/.*node_modules\/(.+)$/.exec(folder) ?? [];
  if (copy && !existsSync(join(folder, "package.json"))) {
    const installed = join(ROOT, "node_modules", copy);
    const text = existsSync(installed) ? licenceOf(installed).split("\n").slice(1).join("\n") : "";
    return `${copy} (as copied into ${carrier})\n${text}`;
  }
  const { name, version, license } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
  const files = readdirSync(folder).filter((file) => /^(licen[cs]e|notice|copying)/i.test(file));
  const texts = files.map((file) => readFileSync(join(folder, file), "utf8").trim());
  return [`${name} ${version} (${license})`, ...texts].join("\n\n");
}

export async function buildConsole() {
  const outdir = join(ROOT, "dist/console");
  rmSync(outdir, { recursive: true, force: true });
  mkdirSync(outdir, { recursive: true });
  /** @satisfies {import("esbuild").BuildOptions} */
  const common = {
    absWorkingDir: ROOT,
    outdir,
    entryNames: "[name]-[hash]",
    bundle: true,
    minify: true,
    target: "es2022",
    metafile: true,
    legalComments: "eof",
    logLevel: "warning",
  };
  const define = { "process.env.NODE_ENV": '"production"' };
  const worker = await build({
    ...common,
    entryPoints: ["console/code/markdown-worker.ts"],
    conditions: ["worker"],
    define,
  });
  const [workerFile = ""] = Object.keys(worker.metafile.outputs);
  const { metafile } = await build({
    ...common,
    entryPoints: ["console/main.tsx"],
    splitting: true,
    format: "esm",
    define: { ...define, MARKDOWN_WORKER: JSON.stringify(basename(workerFile)) },
  });
  const outputs = Object.entries({ ...metafile.outputs, ...worker.metafile.outputs });
  const [script = "", main] = outputs.find(([, { entryPoint }]) => entryPoint === "console/main.tsx") ?? [];
  const page = readFileSync(join(ROOT, "console/index.html"), "utf8")
    .replace("main.js", basename(script))
    .replace("main.css", basename(main?.cssBundle ?? ""));
  writeFileSync(join(outdir, "index.html"), page);

  const used = outputs.flatMap(([, { inputs }]) => Object.keys(inputs));
  const packages = new Set(used.flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []));
  const licences = [...packages].sort().map((folder) => licenceOf(join(ROOT, folder)));
  const heading = "Tidemark's console includes these packages.";
  writeFileSync(join(outdir, "licenses.txt"), `${[heading, ...licences].join(`\n\n${"-".repeat(80)}\n\n`)}\n`);
}

if (process.argv[1] === fileURLToPath(import.meta.url)) await buildConsole();
