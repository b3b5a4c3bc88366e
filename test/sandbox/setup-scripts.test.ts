import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { expect, test } from "vitest";
import { ROOT } from "../../scripts/commands.mjs";
import { isolatedEnvironment } from "../../scripts/environment.mjs";
import { cleanEnvironment } from "../support/environment.js";
import { temporaryFolder } from "../support/folders.js";

const STAND_IN_SERVER = `
  process.on("SIGTERM", () => process.stdout.write("stopping\\n", () => process.exit(7)));
  console.log(JSON.stringify(process.argv.slice(2)));
  if (!process.argv.includes("--once")) setInterval(() => {}, 1000);`;

/** The real scripts in a checkout with no dependencies, whose build copies a stand-in for the server. */
function smallCheckout(): string {
  const root = temporaryFolder();
  cpSync(join(ROOT, "scripts"), join(root, "scripts"), { recursive: true });
  const { start } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8")).scripts;
  const build = "mkdir -p dist/cli && cp src/main.js dist/cli/";
  const files = {
    "package.json": JSON.stringify({ type: "module", scripts: { start, build } }),
    "package-lock.json": JSON.stringify({ lockfileVersion: 3, packages: { "": {} } }),
    "node_modules/.keep": "",
    "tsconfig.json": "",
    "tsconfig.build.json": "",
    "src/main.js": STAND_IN_SERVER,
  };
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), text);
  }
  return root;
}

const offline = () => cleanEnvironment({ npm_config_offline: "true", npm_config_update_notifier: "false" });

test("npm start installs and builds only what is stale, and passes its arguments on", () => {
  const cwd = smallCheckout();
  const start = () =>
    spawnSync("npm", ["start", "--silent", "--", "--once"], { cwd, env: offline(), encoding: "utf8" });
  const steps = (output: string) => output.match(/(?<=^\$ npm ).*?(ci|build)/gm) ?? [];

  const first = start();
  expect(steps(first.stderr)).toEqual(["ci", "run --silent build"]);
  expect(JSON.parse(first.stdout)).toEqual([
    "serve",
    "--config",
    join(cwd, "examples/quickstart/tidemark.config.ts"),
    "--once",
  ]);
  expect(steps(start().stderr)).toEqual([]);

  writeFileSync(join(cwd, "src/main.js"), "process.exitCode = 2;");
  const edited = start();
  expect([steps(edited.stderr), edited.status]).toEqual([["run --silent build"], 2]);
});

test.each([
  ["SIGTERM", 7],
  ["SIGKILL", null],
] as const)("%s to npm start stops the server", async (signal, exitCode) => {
  const npm = spawn("npm", ["start", "--silent"], {
    cwd: smallCheckout(),
    env: offline(),
    stdio: ["ignore", "pipe", "ignore"],
  });
  const exit = once(npm, "exit");
  const lines: string[] = [];
  // The output ends only when the server has gone.
  for await (const line of createInterface(npm.stdout)) {
    if (lines.push(line) === 1) npm.kill(signal);
  }
  expect([lines[1], (await exit)[0]]).toEqual(["stopping", exitCode]);
});

test("a program that cannot be installed gets its exact command", () => {
  const root = smallCheckout();
  const env = cleanEnvironment({ PATH: temporaryFolder() });
  const { status, stderr } = spawnSync(process.execPath, ["scripts/programs.mjs", "minio"], {
    cwd: root,
    env,
    encoding: "utf8",
  });
  expect(status).toBe(1);
  expect(stderr).toContain(
    `micromamba create -q -y -p ${root}/.tools/minio --override-channels -c conda-forge minio-server`,
  );
});

test("the test environment drops every vendor's variables", () => {
  const names = [
    "ANTHROPIC_API_KEY",
    "CLAUDECODE",
    "OPENAI_BASE_URL",
    "CODEX_HOME",
    "AWS_PROFILE",
    "AWS_ACCESS_KEY_ID",
  ];
  names.push("GOOGLE_API_KEY", "LANGSMITH_TRACING", "LANGCHAIN_API_KEY", "LANGGRAPH_API_KEY", "PGPASSWORD", "HOME");
  const inherited = Object.fromEntries(names.map((name) => [name, "private"]));
  const environment = isolatedEnvironment({ ...inherited, LANG: "C" }, "/fresh");
  expect(Object.values(environment)).not.toContain("private");
  expect(environment).toMatchObject({ LANG: "C", HOME: "/fresh", AWS_EC2_METADATA_DISABLED: "true" });
});
