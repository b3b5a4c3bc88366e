import { PATHS } from "./guest/protocol.js";
import type { Sandbox, SandboxedProcess } from "./sandbox.js";

/** Starts a shell script of ours in the workspace. Anything that a user or an agent chose goes in `args` or `input`. */
export function startScript(
  sandbox: Sandbox,
  script: string,
  args: readonly string[],
  input?: Uint8Array,
): SandboxedProcess {
  const started = sandbox.spawn({
    command: "sh",
    args: ["-c", script, "sh", ...args],
    cwd: PATHS.workspace,
    env: {},
    batch: true,
  });
  started.stdio.end(input);
  return started;
}

/** Runs one for its effect. Returns its complaint, or `undefined` if it succeeded. */
export async function tryScript(...parameters: Parameters<typeof startScript>): Promise<string | undefined> {
  const { stdio, exit } = startScript(...parameters);
  stdio.resume();
  const { code, signal, stderr } = await exit;
  return code === 0 ? undefined : stderr.trim() || `it ended with ${signal ?? `code ${code}`}`;
}
