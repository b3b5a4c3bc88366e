// The package as users get it: the tarball on this Node, and a git URL on Node 24.
import { createHash } from "node:crypto";
import { cpSync, existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { ROOT } from "../../scripts/commands.mjs";
import { commandPath } from "../../scripts/programs.mjs";
import { temporaryFolder } from "../support/folders.js";
import { CLAUDE_SDK, machineWith, PROJECT, pack, repositoryOfWorkingTree } from "../support/package.js";
import { Server } from "../support/server.js";

/** With an empty cache, npm downloads the harnesses. */
const INSTALLING_MS = 900_000;
const here = machineWith(process.execPath);
const tool = (name: string) => join(ROOT, "node_modules/.bin", name);

let node24: string;
let tarball: string;
let fromTarball: string;
let fromGit: string;

beforeAll(async () => {
  const repository = repositoryOfWorkingTree();
  node24 = commandPath("node24", "node");
  tarball = await pack(repository.path);
  fromTarball = await here.install(tarball);
  fromGit = await machineWith(node24).install(`git+${repository.url}`, CLAUDE_SDK);
}, INSTALLING_MS);

/** Each file of the installed package, with its digest. */
function filesIn(project: string): Record<string, string> {
  const root = join(project, "node_modules/tidemark");
  const paths = readdirSync(root, { recursive: true, encoding: "utf8" });
  const own = paths.filter((path) => !path.startsWith("node_modules") && statSync(join(root, path)).isFile());
  const digest = (path: string) =>
    createHash("sha256")
      .update(readFileSync(join(root, path)))
      .digest("hex");
  return Object.fromEntries(own.map((path) => [path, digest(path)]));
}

/** The paths of a project's packages. */
function packagesIn(project: string, folder = "node_modules"): string[] {
  return readdirSync(join(project, folder)).flatMap((name) =>
    name.startsWith("@") ? packagesIn(project, join(folder, name)) : join(folder, name),
  );
}

async function runMainJob(project: string, node: string) {
  cpSync(PROJECT, project, { recursive: true });
  const main = join(project, "node_modules/.bin/tidemark");
  const server = await Server.start(join(project, "tidemark.config.ts"), { node, main, cwd: project });
  const thread = await server.thread();
  const first = await server.turn(thread, "coder", "node --version | tee a.txt");
  const version = await here.run(project, node, "--version");
  expect(first.reply).toBe(`Turn 1: ${version.trim()}`);

  await server.end("SIGKILL");
  rmSync(join(server.dataDir, "work"), { recursive: true });
  await server.start();

  const second = await server.turn(thread, "coder", "cat a.txt; echo two >> a.txt");
  expect(second.reply).toBe(`Turn 2: ${version.trim()}`);
  expect([await server.file(first, "a.txt"), await server.file(second, "a.txt")]).toEqual([version, `${version}two\n`]);

  const page = await server.fetch("/", { headers: { accept: "text/html" } });
  const assets = [...(await page.text()).matchAll(/(?:src|href)="([^":]+\.(?:js|css))"/g)].map(([, path]) => path);
  expect(assets).toContainEqual(expect.stringMatching(/\.js$/));
  for (const path of assets) {
    const asset = await fetch(new URL(path, page.url));
    expect(`${asset.status} ${asset.headers.get("content-type")}`).toMatch(/^200 text\/(javascript|css)/);
    expect(await asset.text()).not.toBe("");
  }
  expect((await server.end()).code).toBe(0);
}

test("publint and attw find nothing wrong with the tarball, which holds no test and no source", async () => {
  expect(await here.run(ROOT, tool("publint"), "run", tarball, "--strict")).toContain("All good");
  await here.run(ROOT, tool("attw"), tarball, "--profile", "esm-only", "--no-definitely-typed");
  const stray = /^(?!dist\/|docs\/|(LICENSE|(README|CHANGELOG)\.md|package\.json)$)|\.test\.|\/\./;
  expect(Object.keys(filesIn(fromTarball)).filter((path) => stray.test(path))).toEqual([]);
});

test("with no optional peer, a project loads the package and passes a strict type check", async () => {
  const { peerDependencies } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
  const installed = (name: string) => existsSync(join(fromTarball, "node_modules", name));
  expect(Object.keys(peerDependencies).filter(installed)).toEqual([]);

  const program =
    'import { createServer } from "tidemark"; import "tidemark/testing"; console.log(typeof createServer);';
  expect(await here.run(fromTarball, "node", "--input-type=module", "--eval", program)).toBe("function\n");

  cpSync(PROJECT, fromTarball, { recursive: true });
  const compilerOptions = { module: "nodenext", target: "es2023", types: ["node"], strict: true, noEmit: true };
  writeFileSync(join(fromTarball, "tsconfig.json"), JSON.stringify({ compilerOptions }));
  expect(await here.run(fromTarball, tool("tsc"))).toBe("");
});

test("the tarball runs the main job on this Node", async () => {
  // The harness takes long to unpack, so the other project lends the packages that this one lacks.
  const project = temporaryFolder();
  await here.run(project, "cp", "--archive", "--link", `${fromTarball}/.`, ".");
  const lacking = packagesIn(fromGit).filter((path) => !existsSync(join(project, path)));
  await here.run(fromGit, "cp", "--archive", "--link", "--parents", ...lacking, project);
  await runMainJob(project, process.execPath);
});

test("a git URL installs the same files, and runs the main job on Node 24", async () => {
  // It holds the time at which it was made.
  const database = { "dist/bundles/empty-database.br": expect.any(String) };
  expect(filesIn(fromGit)).toEqual({ ...filesIn(fromTarball), ...database });
  await runMainJob(fromGit, node24);
});
