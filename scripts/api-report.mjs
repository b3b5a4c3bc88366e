// `npm run api` writes what users' programs depend on into api/: the types of every entry point, and the help of every
// command. With --check, as in `npm test`, it writes nothing and fails if api/ is out of date.
import { spawnSync } from "node:child_process";
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { pathToFileURL } from "node:url";
import { CompilerState, Extractor, ExtractorConfig, ExtractorLogLevel } from "@microsoft/api-extractor";
import { ensureBuild } from "./checkout.mjs";
import { exitOnFailure, ROOT, SetupError } from "./commands.mjs";
import { withPlainTypes } from "./plain-types.mjs";

const MANIFEST = join(ROOT, "package.json");
const REPORTS = join(ROOT, "api");

/** @type {{ exports: Record<string, { types?: string }> }} */
const { exports } = JSON.parse(readFileSync(MANIFEST, "utf8"));

/**
 * @param {string} name
 * @param {string} types The entry point's declarations.
 * @param {string} folder
 */
function extractorConfig(name, types, folder) {
  const compilerOptions = {
    target: "es2023",
    module: "nodenext",
    types: ["node"],
    strict: true,
    skipLibCheck: true,
    // Or else every inferred setting that is optional would be printed with `| undefined`.
    exactOptionalPropertyTypes: true,
  };
  const ignored = { default: { logLevel: ExtractorLogLevel.None } };
  return ExtractorConfig.prepare({
    configObjectFullPath: undefined,
    packageJsonFullPath: MANIFEST,
    configObject: {
      projectFolder: ROOT,
      mainEntryPointFilePath: types,
      newlineKind: "lf",
      compiler: { overrideTsconfig: { compilerOptions, files: [types] } },
      apiReport: {
        enabled: true,
        reportFileName: name,
        reportFolder: folder,
        reportTempFolder: folder,
        // A type that an export only mentions breaks programs just as well when it changes.
        includeForgottenExports: true,
      },
      messages: { extractorMessageReporting: ignored, tsdocMessageReporting: ignored },
    },
  });
}

/** @param {string} folder */
function reportTypes(folder) {
  const configs = Object.entries(exports).flatMap(([path, { types }]) =>
    types ? [extractorConfig(path === "." ? "tidemark" : basename(path), join(ROOT, types), folder)] : [],
  );
  const additionalEntryPoints = configs.map((config) => config.mainEntryPointFilePath);
  let compilerState;
  for (const config of configs) {
    compilerState ??= withPlainTypes(CompilerState.create(config, { additionalEntryPoints }));
    const { succeeded } = Extractor.invoke(config, {
      compilerState,
      localBuild: true,
      messageCallback: (message) => {
        message.handled = message.logLevel !== ExtractorLogLevel.Error;
      },
    });
    if (!succeeded) throw new SetupError(`API Extractor could not read ${config.mainEntryPointFilePath}.`);
  }
}

/**
 * @param {import("commander").Command} command
 * @param {string} path The words that lead to it.
 * @returns {string[]} A section for the command, and for each one beneath it.
 */
function helpOf(command, path) {
  let help = "";
  const writeOut = (/** @type {string} */ text) => {
    help += text;
  };
  command.configureOutput({ writeOut, getOutHelpWidth: () => 80, getOutHasColors: () => false }).outputHelp();
  return [
    `## ${path}\n\n\`\`\`text\n${help}\`\`\`\n`,
    ...command.commands.flatMap((beneath) => helpOf(beneath, `${path} ${beneath.name()}`)),
  ];
}

const fresh = mkdtempSync(join(tmpdir(), "tidemark-api-"));
process.once("exit", () => rmSync(fresh, { recursive: true }));
exitOnFailure(ensureBuild);
const { createProgram } = await import(pathToFileURL(join(ROOT, "dist/cli/program.js")).href);
exitOnFailure(() => {
  reportTypes(fresh);
  const heading = "# The command line\n\nWritten by `npm run api`.\n";
  writeFileSync(join(fresh, "command-line.md"), [heading, ...helpOf(createProgram(), "tidemark")].join("\n"));
  if (!process.argv.includes("--check")) {
    rmSync(REPORTS, { recursive: true, force: true });
    cpSync(fresh, REPORTS, { recursive: true });
  } else if (spawnSync("diff", ["-ru", REPORTS, fresh], { stdio: "inherit" }).status !== 0) {
    throw new SetupError("The public API has changed. If that breaks no program, run `npm run api` and commit api/.");
  }
});
