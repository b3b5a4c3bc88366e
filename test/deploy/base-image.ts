// Stands in for the Dockerfile's base image. The engine has no network, so apt and npm find their packages in caches.
import { execFile } from "node:child_process";
import { cpSync, readFileSync, realpathSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { ROOT } from "../../scripts/commands.mjs";
import { commandPath } from "../../scripts/programs.mjs";
import { cleanEnvironment } from "../support/environment.js";
import { temporaryFolder } from "../support/folders.js";
import { machineWith } from "../support/package.js";
import { dockerOn, type Engine } from "./commands.js";

export const BASE = "base:local";
const NODE = "/usr/local/lib/node24";

function wordsInDockerfile(pattern: RegExp): string[] {
  const words = pattern.exec(readFileSync(join(ROOT, "deploy/Dockerfile"), "utf8"))?.[1];
  if (!words) throw new Error(`deploy/Dockerfile has nothing that matches ${pattern}.`);
  return words.trim().split(" ");
}

/** A minimal Debian, which has downloaded the Dockerfile's packages and installed none of them. */
async function debianArchive(): Promise<string> {
  const archive = join(temporaryFolder(), "debian.tar");
  const packages = wordsInDockerfile(/--no-install-recommends ([\w .+-]+)/).join(" ");
  const steps = [
    `apt-get install --download-only --yes --no-install-recommends ${packages}`,
    "useradd --uid 1000 --create-home node",
    `ln -s ${NODE}/bin/node ${NODE}/bin/npm /usr/local/bin`,
  ];
  const args = [
    "--variant=minbase",
    "--include=iproute2",
    "--skip=cleanup/apt",
    '--aptopt=Acquire::Retries "0"',
    ...steps.map((step) => `--customize-hook=chroot "$1" ${step}`),
    "bookworm",
    archive,
  ];
  await promisify(execFile)(commandPath("mmdebstrap", "mmdebstrap"), args, { env: cleanEnvironment() });
  return archive;
}

/** A home whose npm has what the Dockerfile's two installations ask for. */
async function homeWithPackages(node: string): Promise<string> {
  const [home, checkout, app] = [temporaryFolder(), temporaryFolder(), temporaryFolder()];
  const { run } = machineWith(node);
  const filling = ["--ignore-scripts", `--cache=${join(home, ".npm")}`];
  for (const file of ["package.json", "package-lock.json"]) cpSync(join(ROOT, file), join(checkout, "package", file));
  await run(checkout, "tar", "-czf", join(app, "manifest.tgz"), "package/package.json");
  await run(join(checkout, "package"), "npm", "ci", ...filling);
  writeFileSync(join(app, "package.json"), "{}");
  await run(app, "npm", "install", ...filling, "./manifest.tgz", ...wordsInDockerfile(/^ARG PEERS="(.+)"/m));
  const registry = await run(app, "npm", "config", "get", "registry");
  writeFileSync(join(home, ".npmrc"), `offline=true\nregistry=${registry}`);
  return home;
}

export async function makeBaseImage(engine: Engine): Promise<void> {
  const docker = dockerOn(engine);
  const node = realpathSync(commandPath("node24", "node"));
  const [archive, home] = await Promise.all([debianArchive(), homeWithPackages(node)]);
  await docker("import", "--change=ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin", archive, "debian:local");
  await docker("create", "--name=base", "debian:local", "node");
  await docker("cp", dirname(dirname(node)), `base:${NODE}`);
  await docker("cp", `${home}/.`, "base:/root");
  await docker("commit", "base", BASE);
}
