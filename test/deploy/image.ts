// Runs the image alone, with the restrictions in the Compose file.
import assert from "node:assert/strict";
import { PROJECT } from "../support/package.js";
import { until } from "../support/until.js";
import { API_KEY, composeOn, dockerOn, type Engine } from "./commands.js";

/** The flags of `docker run` that confine a container as Compose confines a replica. */
async function replicaFlags(engine: Engine): Promise<string[]> {
  const { stdout, stderr } = await composeOn(engine)("config", "--format=json");
  assert.equal(stderr, "");
  const { one, two } = JSON.parse(stdout).services;
  assert.deepEqual({ ...two, ports: one.ports, volumes: one.volumes }, one);
  console.log("Compose accepts the file.");
  const each = (flag: string, values: string[]) => values.map((value) => `--${flag}=${value}`);
  return [
    ...each("security-opt", one.security_opt),
    ...each("cap-drop", one.cap_drop),
    ...each("tmpfs", one.tmpfs),
    `--read-only=${one.read_only}`,
    `--stop-timeout=${Number.parseInt(one.stop_grace_period, 10)}`,
  ];
}

/** Needs the image `tidemark`. */
export async function checkImage(engine: Engine): Promise<void> {
  const docker = dockerOn(engine);
  const flags = [...(await replicaFlags(engine)), "--network=none", `--env=TIDEMARK_API_KEY=${API_KEY}`];
  const scripted = `--volume=${PROJECT}:/app/config:ro`;
  const id = await docker(
    "run",
    "--detach",
    "--health-interval=2s",
    "--health-start-period=5m",
    ...flags,
    scripted,
    "tidemark",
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
}
