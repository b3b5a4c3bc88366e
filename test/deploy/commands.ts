// Docker's and Compose's command lines, aimed at the private engine.
import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { ROOT } from "../../scripts/commands.mjs";
import { commandPath } from "../../scripts/programs.mjs";
import type { startDockerEngine } from "../support/docker.js";
import { cleanEnvironment } from "../support/environment.js";

export type Engine = Awaited<ReturnType<typeof startDockerEngine>>;

const UNPACKED = join(ROOT, ".tools/docker/usr/bin");
export const API_KEY = "made-up-key";

const run = promisify(execFile);

export function dockerOn({ host }: Engine) {
  const env = cleanEnvironment({ DOCKER_HOST: host, DOCKER_BUILDKIT: "1" });
  return async (...args: string[]) => (await run(join(UNPACKED, "docker"), args, { env, cwd: ROOT })).stdout.trim();
}

/** `overrides` are files to read after deploy/compose.yaml. */
export function composeOn({ host }: Engine, ...overrides: string[]) {
  const secrets = { POSTGRES_PASSWORD: "madeup", TIDEMARK_API_KEY: API_KEY };
  const env = cleanEnvironment({ DOCKER_HOST: host, ...secrets });
  // A developer's own deploy/.env is left unread.
  const flags = ["--env-file=/dev/null", ...["deploy/compose.yaml", ...overrides].map((file) => `--file=${file}`)];
  const program = commandPath("docker-compose", "docker-compose");
  return (...args: string[]) => run(program, [...flags, ...args], { env, cwd: ROOT });
}
