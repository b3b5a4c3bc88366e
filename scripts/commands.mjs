// Runs the steps of the set-up scripts.
import { spawnSync } from "node:child_process";
import { dirname } from "node:path";
import { fileURLToPath } from "node:url";

/** The checkout. */
export const ROOT = dirname(dirname(fileURLToPath(import.meta.url)));

/** A failure whose message is all that the user needs. */
export class SetupError extends Error {}

/**
 * Runs a command in the checkout. What it prints goes to standard error, which keeps standard output for results.
 * @param {string} command
 * @param {string[]} args
 * @param {NodeJS.ProcessEnv} [env]
 */
export function run(command, args, env = process.env) {
  const line = [command, ...args].join(" ");
  console.error(`$ ${line}`);
  const { status, signal, error } = spawnSync(command, args, { cwd: ROOT, env, stdio: ["ignore", 2, 2] });
  if (status !== 0) throw new SetupError(`Failed (${error?.message ?? signal ?? `exit code ${status}`}): ${line}`);
}

/**
 * Runs the steps, and ends the process with the message if one fails.
 * @template T
 * @param {() => T} steps
 * @returns {T}
 */
export function exitOnFailure(steps) {
  try {
    return steps();
  } catch (error) {
    if (!(error instanceof SetupError)) throw error;
    console.error(error.message);
    process.exit(1);
  }
}
