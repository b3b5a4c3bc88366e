// The tests start hundreds of processes, and each would spend a second finding and reading some 500 modules. They run
// the same built code, joined into a few files. The examples and the package's tests run it as it ships.
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { build, type Plugin } from "esbuild";
import { ROOT } from "../../scripts/commands.mjs";

/** These find files beside themselves, or are loaded only on use. */
const LEFT_APART = [
  "@electric-sql/*",
  "@foxglove/*",
  "@toondepauw/*",
  "jiti",
  "jsonc-parser",
  "yaml",
  "dockerode",
  "pg-native",
];

const keepOwnPlace: Plugin = {
  name: "keep-own-place",
  setup: ({ onLoad }) =>
    onLoad({ filter: /\.js$/ }, ({ path }) => {
      if (!path.startsWith(join(ROOT, "dist"))) return undefined;
      return {
        contents: readFileSync(path, "utf8").replaceAll("import.meta.url", JSON.stringify(pathToFileURL(path))),
      };
    }),
};

/** Returns the file that stands in for dist/cli/main.js. */
export async function joinBuild(): Promise<string> {
  const outdir = join(ROOT, "test/.joined");
  const { peerDependencies } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
  rmSync(outdir, { recursive: true, force: true });
  await build({
    entryPoints: [join(ROOT, "dist/cli/main.js")],
    ...{ outdir, bundle: true, splitting: true, format: "esm", platform: "node", logLevel: "error" },
    external: [...LEFT_APART, ...Object.keys(peerDependencies)],
    banner: { js: 'const require = process.getBuiltinModule("node:module").createRequire(import.meta.url);' },
    plugins: [keepOwnPlace],
  });
  return join(outdir, "main.js");
}
