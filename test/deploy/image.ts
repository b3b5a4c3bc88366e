// Builds the image on a private engine, and runs it with the settings in the Compose file.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { ROOT } from "../../scripts/commands.mjs";
import { commandPath } from "../../scripts/programs.mjs";
import { startDockerEngine } from "../support/docker.js";
import { cleanEnvironment } from "../support/environment.js";
import { sh } from "../support/git.js";
import { CLAUDE_SDK, machineWith, PROJECT, pack, repositoryOfWorkingTree } from "../support/package.js";
import { until } from "../support/until.js";

type Engine = Awaited<ReturnType<typeof startDockerEngine>>;

const run = promisify(execFile);
const UNPACKED = join(ROOT, ".tools/docker/usr/bin");
const API_KEY = "made-up-key";

function cli({ host }: Engine) {
  const env = cleanEnvironment({ DOCKER_HOST: host, DOCKER_BUILDKIT: "1" });
  return async (...args: string[]) => (await run(join(UNPACKED, "docker"), args, { env, cwd: ROOT })).stdout.trim();
}

/** The flags of `docker run` that confine a container as Compose confines a replica. */
async function replicaFlags({ host }: Engine): Promise<string[]> {
  const env = cleanEnvironment({ DOCKER_HOST: host, POSTGRES_PASSWORD: "madeup", TIDEMARK_API_KEY: API_KEY });
  const args = ["--file", join(ROOT, "deploy/compose.yaml"), "config", "--format=json"];
  const { stdout, stderr } = await run(commandPath("docker-compose", "docker-compose"), args, { env });
  assert.equal(stderr, "");
  const { one, two } = JSON.parse(stdout).services;
  assert.deepEqual({ ...two, ports: one.ports, volumes: one.volumes }, one);
  console.log("Compose accepts the file.");
  const each = (flag: string, values: string[]) => values.map((value) => `--${flag}=${value}`);
  return [
    ...[...each("security-opt", one.security_opt), ...each("cap-drop", one.cap_drop), ...each("tmpfs", one.tmpfs)],
    ...[`--read-only=${one.read_only}`, `--stop-timeout=${Number.parseInt(one.stop_grace_period, 10)}`],
  ];
}

/** The engine has no network, so this machine's programs and an installation made here replace the first stages. */
async function build(engine: Engine): Promise<void> {
  const docker = cli(engine);
  const app = await machineWith(process.execPath).install(await pack(repositoryOfWorkingTree().path), CLAUDE_SDK);
  cpSync(PROJECT, join(app, "scripted"), { recursive: true });
  sh(app, "chmod 755 .");
  await engine.importImage("base:local", { programs: ["bwrap", "true"] });
  await docker("create", "--name=base", "base:local", "true");
  await docker("cp", app, "base:/app");
  await docker("cp", join(UNPACKED, "tini-static"), "base:/usr/bin/tini");
  await docker("commit", "base", "installed:local");
  await docker(
    "build",
    "--network=none",
    "--build-arg=INSTALLED=installed:local",
    "--build-arg=BASE=base:local",
    "--file=deploy/Dockerfile",
    "--tag=tidemark",
    ".",
  );
}

export async function checkImage(): Promise<void> {
  const engine = await startDockerEngine();
  const docker = cli(engine);
  try {
    const flags = [...(await replicaFlags(engine)), "--network=none", `--env=TIDEMARK_API_KEY=${API_KEY}`];
    await build(engine);

    const scripted = ["tidemark", "serve", "--config=/app/scripted/tidemark.config.ts"];
    const id = await docker(
      "run",
      "--detach",
      "--health-interval=2s",
      "--health-start-period=5m",
      ...flags,
      ...scripted,
    );
    await until(async () => {
      const { Running, Health } = (await engine.docker.getContainer(id).inspect()).State;
      if (!Running) throw new Error(String(await engine.docker.getContainer(id).logs({ stderr: true })));
      return Health?.Status === "healthy";
    }, 300_000);
    assert.match(await docker("exec", id, "cat", "/proc/1/status"), /^Uid:\s+1000\s.*^CapBnd:\s+0+$/ms);
    const look = "id -un; ls /data /app 2>&1 | grep -c 'No such'";
    assert.match(await docker("exec", id, "tidemark", "run", "coder", look), /Turn 1: agent\n2/);
    await docker("stop", id);
    assert.equal(await docker("wait", id), "0");
    console.log("The image turns healthy as user 1000, runs a Claude turn in a sandbox, and ends well on SIGTERM.");

    // Whether AppArmor's line is needed depends on the host.
    for (const needed of ["seccomp", "systempaths"]) {
      const others = flags.filter((flag) => !flag.includes(needed));
      await assert.rejects(docker("run", "--rm", ...others, "tidemark"), (error: { code: number; stderr: string }) => {
        console.log(`Without ${needed}=unconfined it says:\n${error.stderr}`);
        return error.code === 2 && /Cannot use bubblewrap.*In a container/s.test(error.stderr);
      });
    }
  } finally {
    await engine.stop();
  }
}
