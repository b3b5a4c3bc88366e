// Packs and installs Tidemark as a user would, with this machine's npm cache and registry.
import { execFile } from "node:child_process";
import { cpSync, existsSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { userInfo } from "node:os";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { ROOT } from "../../scripts/commands.mjs";
import { pathWith } from "../../scripts/programs.mjs";
import { cleanEnvironment } from "./environment.js";
import { temporaryFolder } from "./folders.js";
import { repositoryWith, sh } from "./git.js";

/** The files of a user's project. */
export const PROJECT = join(ROOT, "test/package/project");

const SDK = "@anthropic-ai/claude-agent-sdk";
/** The release that the other tests run. */
export const CLAUDE_SDK = `${SDK}@${JSON.parse(readFileSync(join(ROOT, "node_modules", SDK, "package.json"), "utf8")).version}`;

/** Runs commands on one Node, on a machine whose compilers all fail. */
export function machineWith(node: string) {
  const broken = temporaryFolder();
  for (const name of ["cc", "c++", "gcc", "g++", "clang", "clang++", "make"]) {
    symlinkSync("/bin/false", join(broken, name));
  }
  const { homedir } = userInfo();
  const env = {
    PATH: pathWith([broken, dirname(node)]),
    CC: join(broken, "cc"),
    CXX: join(broken, "c++"),
    npm_config_cache: process.env.npm_config_cache ?? join(homedir, ".npm"),
    npm_config_userconfig: process.env.npm_config_userconfig ?? join(homedir, ".npmrc"),
    // Or node-gyp would download Node's headers for an optional addon that it then cannot compile.
    npm_config_nodedir: dirname(dirname(node)),
    NODE_EXTRA_CA_CERTS: process.env.TEST_EXTRA_CA_CERTS ?? process.env.NODE_EXTRA_CA_CERTS,
    NODE_OPTIONS: "--max-semi-space-size=64",
    npm_config_prefer_offline: "true",
    npm_config_audit: "false",
    npm_config_update_notifier: "false",
  };
  async function run(cwd: string, command: string, ...args: string[]): Promise<string> {
    const { stdout } = await promisify(execFile)(command, args, { cwd, env: cleanEnvironment(env) }).catch((error) => {
      throw new Error(`${error.message}${error.stdout}`);
    });
    return stdout;
  }
  async function install(...packages: string[]): Promise<string> {
    const project = temporaryFolder();
    // With none, npm would look for one in the folders above.
    writeFileSync(join(project, "package.json"), '{ "type": "module" }');
    await run(project, "npm", "install", ...packages);
    return project;
  }
  return { env, run, install };
}

/** The development dependencies that only check the project. */
const CHECKING_TOOLS = [
  "@arethetypeswrong/cli",
  "@biomejs/biome",
  "@langchain/langgraph-checkpoint-validation",
  "@microsoft/api-extractor",
  "@testing-library/react",
  "axe-core",
  "fast-check",
  "jsdom",
  "playwright-core",
  "publint",
  "vitest",
];

/** Those that only tests run, or that the server loads for one provider or database. The build needs none's types. */
const RUN_ONLY = [
  "@anthropic-ai/bedrock-sdk",
  "@anthropic-ai/foundry-sdk",
  "@anthropic-ai/vertex-sdk",
  "@aws-sdk/client-s3",
  "@langchain/langgraph-checkpoint-mongodb",
  "@langchain/langgraph-checkpoint-postgres",
  "@langchain/react",
  "@opentelemetry/exporter-trace-otlp-proto",
  "@opentelemetry/resources",
  "@opentelemetry/sdk-trace-node",
  "langchain",
  "mongodb",
];

/**
 * To build a git dependency, npm installs all of its development dependencies. The harnesses' binaries and the packages
 * above are most of them, and no build runs any.
 */
function keepWhatBuilds(checkout: string) {
  const [manifestFile, lockFile] = [join(checkout, "package.json"), join(checkout, "package-lock.json")];
  const manifest = JSON.parse(readFileSync(manifestFile, "utf8"));
  const lock = JSON.parse(readFileSync(lockFile, "utf8"));
  for (const name of [...CHECKING_TOOLS, ...RUN_ONLY]) {
    delete manifest.devDependencies[name];
    // An optional peer is installed for as long as the lock has it.
    delete lock.packages[`node_modules/${name}`];
  }
  writeFileSync(manifestFile, JSON.stringify(manifest));
  for (const [path, entry] of Object.entries(lock.packages)) {
    if (/\/(codex|claude-agent-sdk)-linux-/.test(path)) entry.os = ["none"];
  }
  writeFileSync(lockFile, JSON.stringify(lock));
}

/** A repository of the working tree's files, whether they are committed or not. */
export function repositoryOfWorkingTree() {
  const copy = temporaryFolder();
  const listed = sh(ROOT, 'git -c safe.directory="$PWD" ls-files -z --cached --others --exclude-standard').split("\0");
  for (const path of listed.filter((path) => path && existsSync(join(ROOT, path)))) {
    cpSync(join(ROOT, path), join(copy, path), { verbatimSymlinks: true });
  }
  keepWhatBuilds(copy);
  return repositoryWith("", copy);
}

/** Runs `npm pack` in a copy of the checkout, so that its build leaves alone the dist/ that other tests run. */
export async function pack(copy: string): Promise<string> {
  const destination = temporaryFolder();
  // Through a link, the bundles would take other paths and so other digests.
  const withModules = ["--dev-bind", "/", "/", "--ro-bind", join(ROOT, "node_modules"), join(copy, "node_modules")];
  const command = ["npm", "pack", "--silent", "--pack-destination", destination];
  await machineWith(process.execPath).run(copy, "bwrap", ...withModules, ...command);
  return join(destination, ...readdirSync(destination));
}
